/* The driver's contexts, streams, events, graphs and errors. All work is done as it is asked for. */
#include "device.h"

/* A handle remembers only the GPU that it was made on. */
void *new_handle(void) { return memcpy(malloc(sizeof current_gpu), &current_gpu, sizeof current_gpu); }

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    *context = (CUcontext)&gpus[device];
    return gpus[device].memory ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned int *flags, int *active) {
    *flags = *active = 0;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) { current_gpu = (struct gpu *)context; return CUDA_SUCCESS; }

CUresult cuCtxGetCurrent(CUcontext *context) { *context = (CUcontext)current_gpu; return CUDA_SUCCESS; }

CUresult cuCtxGetDevice(CUdevice *device) {
    if (!current_gpu) return CUDA_ERROR_INVALID_CONTEXT;
    *device = current_gpu - gpus;
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) { return current_gpu ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT; }

CUresult cuCtxGetStreamPriorityRange(int *least, int *greatest) {
    *least = *greatest = 0;
    return CUDA_SUCCESS;
}

#define MAKES(name, Handle, ...) \
    CUresult name(Handle *made, __VA_ARGS__) { *made = new_handle(); return CUDA_SUCCESS; }
#define AFTER CUgraph graph, const CUgraphNode *after, size_t after_count
MAKES(cuStreamCreate, CUstream, unsigned int flags)
MAKES(cuStreamCreateWithPriority, CUstream, unsigned int flags, int priority)
MAKES(cuEventCreate, CUevent, unsigned int flags)
MAKES(cuGraphCreate, CUgraph, unsigned int flags)
MAKES(cuGraphInstantiateWithFlags, CUgraphExec, CUgraph graph, unsigned long long flags)
MAKES(cuGraphAddEmptyNode, CUgraphNode, AFTER)
MAKES(cuGraphAddChildGraphNode, CUgraphNode, AFTER, CUgraph child)
MAKES(cuGraphAddMemcpyNode, CUgraphNode, AFTER, const CUDA_MEMCPY3D *how, CUcontext context)
MAKES(cuGraphAddMemsetNode, CUgraphNode, AFTER, const CUDA_MEMSET_NODE_PARAMS *how, CUcontext context)

/* XLA fills the bodies of a conditional node, which the driver makes. */
CUresult cuGraphAddNode_v2(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
                           const CUgraphEdgeData *edges, size_t after_count, CUgraphNodeParams *how) {
    *node = new_handle();
    if (how->type != CU_GRAPH_NODE_TYPE_CONDITIONAL) return CUDA_SUCCESS;
    how->conditional.phGraph_out = calloc(how->conditional.size, sizeof(CUgraph));
    for (unsigned int i = 0; i < how->conditional.size; i++) how->conditional.phGraph_out[i] = new_handle();
    return CUDA_SUCCESS;
}

CUresult cuGraphAddNode(CUgraphNode *node, AFTER, CUgraphNodeParams *how) {
    return cuGraphAddNode_v2(node, graph, after, NULL, after_count, how);
}

/* XLA refuses a graph that it recorded and finds empty. */
CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode *nodes, size_t *count) {
    if (nodes) *nodes = new_handle();
    *count = 1;
    return CUDA_SUCCESS;
}

CUresult cuGraphGetRootNodes(CUgraph graph, CUgraphNode *nodes, size_t *count) {
    return cuGraphGetNodes(graph, nodes, count);
}

static __thread CUgraph recording;

CUresult cuStreamBeginCaptureToGraph(CUstream stream, CUgraph graph, const CUgraphNode *after,
                                     const CUgraphEdgeData *edges, size_t after_count,
                                     CUstreamCaptureMode mode) {
    recording = graph;
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    *graph = recording ? recording : new_handle();
    recording = NULL;
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
    *status = recording ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context) {
    *context = stream ? *(CUcontext *)stream : (CUcontext)current_gpu;
    return CUDA_SUCCESS;
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void *argument) {
    function(argument);
    return CUDA_SUCCESS;
}

CUresult cuEventElapsedTime_v2(float *milliseconds, CUevent start, CUevent end) {
    *milliseconds = 0.1;
    return CUDA_SUCCESS;
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
    return cuEventElapsedTime_v2(milliseconds, start, end);
}

CUresult cuGetErrorName(CUresult error, const char **name) {
#define NAME(code) case CUDA_ERROR_##code: *name = "CUDA_ERROR_" #code; return CUDA_SUCCESS
    switch (error) {
        NAME(INVALID_CONTEXT);
        NAME(INVALID_DEVICE);
        NAME(INVALID_HANDLE);
        NAME(INVALID_IMAGE);
        NAME(INVALID_PTX);
        NAME(INVALID_VALUE);
        NAME(JIT_COMPILATION_DISABLED);
        NAME(NO_BINARY_FOR_GPU);
        NAME(NO_DEVICE);
        NAME(NOT_FOUND);
        NAME(NOT_SUPPORTED);
        NAME(OUT_OF_MEMORY);
        NAME(SYSTEM_DRIVER_MISMATCH);
    default: *name = NULL; return CUDA_ERROR_INVALID_VALUE;
    }
}

CUresult cuGetErrorString(CUresult error, const char **text) { return cuGetErrorName(error, text); }
