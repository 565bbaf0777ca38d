/* The driver's calls that load and launch code. */
#include "device.h"

enum { MOST_PARAMETERS_LOGGED = 16 };

/* What a CUfunction points at. */
struct kernel {
    char *name;
    int parameter_count;
    int parameter_sizes[MOST_PARAMETERS_LOGGED];
};

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    if (!current_gpu) return CUDA_ERROR_INVALID_CONTEXT;
    struct module loaded = {0};
    CUresult result = judge(image, current_gpu, &loaded);
    if (!result) *module = memcpy(malloc(sizeof loaded), &loaded, sizeof loaded);
    return result;
}

CUresult cuModuleLoadFatBinary(CUmodule *module, const void *image) {
    return cuModuleLoadData(module, image);
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned int option_count,
                            CUjit_option *options, void **values) {
    return cuModuleLoadData(module, image);
}

CUresult cuModuleUnload(CUmodule module) {
    if (!module) return CUDA_ERROR_INVALID_HANDLE;
    free((void *)((struct module *)module)->cubin);
    free(module);
    return CUDA_SUCCESS;
}

/* XLA falls back on the driver's linker where it finds no ptxas, which must not pass unseen. */
CUresult cuLinkCreate(unsigned int option_count, CUjit_option *options, void **values,
                      CUlinkState *state) {
    record("load refused linker");
    return CUDA_ERROR_NOT_SUPPORTED;
}

/* A kernel's .nv.info section is a list of attributes, one of them for each parameter. */
static void read_parameters(struct kernel *kernel, const char *info, size_t size) {
    enum { HAS_BODY = 4, PARAMETER = 0x17 };
    struct attribute {
        uint8_t format, kind;
        uint16_t body_size;
        uint32_t index;
        uint16_t ordinal, offset;
        uint32_t flags : 18, size : 14;
    };
    for (const char *end = info + size; info < end;) {
        const struct attribute *attribute = (const void *)info;
        if (attribute->kind == PARAMETER && attribute->ordinal < MOST_PARAMETERS_LOGGED) {
            kernel->parameter_sizes[attribute->ordinal] = attribute->size;
            kernel->parameter_count++;
        }
        info += 4 + (attribute->format == HAS_BODY ? attribute->body_size : 0);
    }
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    if (!module) return CUDA_ERROR_INVALID_HANDLE;
    struct kernel kernel = {0};
    if (((struct module *)module)->cubin) {
        char section[sizeof ".nv.info." + strlen(name)];
        size_t size;
        sprintf(section, ".nv.info.%s", name);
        const char *info = cubin_section((struct module *)module, section, &size);
        if (!info) return CUDA_ERROR_NOT_FOUND;
        read_parameters(&kernel, info, size);
    }
    kernel.name = strdup(name);
    *function = memcpy(malloc(sizeof kernel), &kernel, sizeof kernel);
    return CUDA_SUCCESS;
}

CUresult cuModuleGetGlobal(CUdeviceptr *address, size_t *size, CUmodule module, const char *name) {
    enum { ROOM = 1 << 20 };
    if (size) *size = ROOM;
    return address ? cuMemAlloc(address, ROOM) : CUDA_SUCCESS;
}

static bool fits(size_t shared_bytes) {
    return shared_bytes <= attribute_of(current_gpu, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
}

/* The one kernel that this device runs. A tf.function that makes 16 or more variables stacks
 * whether each is initialized, and reads the answer back. If that were whatever the memory last
 * held, it would skip some, and the step would fail on their shapes. */
static void stack_booleans(void **arguments) {
    enum { MOST_INLINE = 8 };
    const struct { int count; const bool *inline_starts[MOST_INLINE], **starts; } *inputs = arguments[0];
    const bool *const *each = inputs->count > MOST_INLINE ? inputs->starts : inputs->inline_starts;
    int width = *(int *)arguments[1], rows = *(int *)arguments[2];
    bool *output = *(bool **)arguments[4];
    for (int row = 0; row < rows; row++)
        for (int i = 0; i < inputs->count; i++) output = mempcpy(output, each[i] + row * width, width);
}

CUresult cuLaunchKernel(CUfunction function, unsigned int grid_x, unsigned int grid_y,
                        unsigned int grid_z, unsigned int block_x, unsigned int block_y,
                        unsigned int block_z, unsigned int shared_bytes, CUstream stream,
                        void **arguments, void **extra) {
    const struct kernel *kernel = (const void *)function;
    if (!kernel) return CUDA_ERROR_INVALID_HANDLE;
    if (!current_gpu) return CUDA_ERROR_INVALID_CONTEXT;
    unsigned int threads = block_x * block_y * block_z;
    if (threads > MOST_THREADS || !fits(shared_bytes)) return CUDA_ERROR_INVALID_VALUE;
    char values[24 * MOST_PARAMETERS_LOGGED] = "", *end = values;
    for (int i = 0; arguments && i < kernel->parameter_count; i++) {
        uint64_t value = 0;
        size_t size = kernel->parameter_sizes[i];
        memcpy(&value, arguments[i], size < sizeof value ? size : sizeof value);
        end += sprintf(end, " %lu", value);
    }
    if (strstr(kernel->name, "concat_fixed_kernelIbi")) stack_booleans(arguments);
    record("launch %s %u %u%s", kernel->name, grid_x * grid_y * grid_z, threads, values);
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *how, CUfunction function, void **arguments,
                          void **extra) {
    return cuLaunchKernel(function, how->gridDimX, how->gridDimY, how->gridDimZ, how->blockDimX,
                          how->blockDimY, how->blockDimZ, how->sharedMemBytes, how->hStream,
                          arguments, extra);
}

CUresult cuGraphAddKernelNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
                              size_t after_count, const CUDA_KERNEL_NODE_PARAMS *how) {
    *node = new_handle();
    return cuLaunchKernel(how->func, how->gridDimX, how->gridDimY, how->gridDimZ, how->blockDimX,
                          how->blockDimY, how->blockDimZ, how->sharedMemBytes, NULL,
                          how->kernelParams, how->extra);
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
    bool too_much = attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES && !fits(value);
    return too_much ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction function) {
    *value = attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? MOST_THREADS
             : attribute == CU_FUNC_ATTRIBUTE_NUM_REGS            ? REGISTERS
                                                                  : 0;
    return CUDA_SUCCESS;
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
    int *blocks, CUfunction function, int threads, size_t shared_bytes, unsigned int flags) {
    *blocks = 1;
    return CUDA_SUCCESS;
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, CUfunction function, int threads,
                                                     size_t shared_bytes) {
    return cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, function, threads, shared_bytes, 0);
}
