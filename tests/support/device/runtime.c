/* The CUDA runtime, through which TensorFlow launches CUDA C++. NVIDIA's own cannot be used: it
 * calls the driver through tables that are not documented. */
#include "device.h"
#include <cuda_runtime_api.h>
#include <pthread.h>
#include <search.h>

enum { RUNTIME_VERSION = 12090 };

/* Each is loaded at its first use on a GPU, as the real runtime does. */
struct fatbin { const void *wrapper; CUmodule modules[MOST_GPUS]; };
struct registered { const void *host; const char *name; struct fatbin *fatbin; };

static void *registered;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static __thread cudaError_t last_error;

static int by_host(const void *left, const void *right) {
    const char *a = ((const struct registered *)left)->host, *b = ((const struct registered *)right)->host;
    return (a > b) - (a < b);
}

/* nvcc writes the calls to these four into every library. */
struct fatbin *__cudaRegisterFatBinary(const void *wrapper) {
    struct fatbin *fatbin = calloc(1, sizeof *fatbin);
    fatbin->wrapper = wrapper;
    return fatbin;
}

void __cudaRegisterFunction(struct fatbin *fatbin, const void *host, char *unused, const char *name) {
    struct registered *added = malloc(sizeof *added);
    *added = (struct registered){host, name, fatbin};
    pthread_mutex_lock(&lock);
    tsearch(added, &registered, by_host);
    pthread_mutex_unlock(&lock);
}

static __thread struct { dim3 grid, block; size_t shared_bytes; void *stream; } pending;

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes, void *stream) {
    pending = (typeof(pending)){grid, block, shared_bytes, stream};
    return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared_bytes, void **stream) {
    *grid = pending.grid, *block = pending.block;
    *shared_bytes = pending.shared_bytes, *stream = pending.stream;
    return cudaSuccess;
}

/* The runtime's errors have the driver's numbers. */
static cudaError_t noted(CUresult result) {
    if (result) last_error = (cudaError_t)result;
    return (cudaError_t)result;
}

cudaError_t cudaPeekAtLastError(void) { return last_error; }

cudaError_t cudaGetLastError(void) {
    cudaError_t error = last_error;
    last_error = cudaSuccess;
    return error;
}

const char *cudaGetErrorName(cudaError_t error) {
    const char *name;
    return cuGetErrorName((CUresult)error, &name) ? "no error" : name;
}

const char *cudaGetErrorString(cudaError_t error) { return cudaGetErrorName(error); }

cudaError_t cudaSetDevice(int device) { current_gpu = &gpus[device]; return noted(cuInit(0)); }

cudaError_t cudaGetDevice(int *device) {
    if (!current_gpu) cudaSetDevice(0);
    return noted(cuCtxGetDevice(device));
}

cudaError_t cudaGetDeviceCount(int *count) { return noted(cuInit(0) ?: cuDeviceGetCount(count)); }

cudaError_t cudaRuntimeGetVersion(int *version) { *version = RUNTIME_VERSION; return cudaSuccess; }

cudaError_t cudaDriverGetVersion(int *version) { return noted(cuDriverGetVersion(version)); }

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attribute, int device) {
    return noted(cuDeviceGetAttribute(value, (CUdevice_attribute)attribute, device));
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device) {
    const struct gpu *gpu = &gpus[device];
#define OF(name) attribute_of(gpu, CU_DEVICE_ATTRIBUTE_##name)
    *properties = (struct cudaDeviceProp){
        .totalGlobalMem = gpu->memory,
        .major = OF(COMPUTE_CAPABILITY_MAJOR),
        .minor = OF(COMPUTE_CAPABILITY_MINOR),
        .warpSize = OF(WARP_SIZE),
        .maxThreadsPerBlock = OF(MAX_THREADS_PER_BLOCK),
        .maxThreadsPerMultiProcessor = OF(MAX_THREADS_PER_MULTIPROCESSOR),
        .maxThreadsDim = {OF(MAX_BLOCK_DIM_X), OF(MAX_BLOCK_DIM_Y), OF(MAX_BLOCK_DIM_Z)},
        .maxGridSize = {OF(MAX_GRID_DIM_X), OF(MAX_GRID_DIM_Y), OF(MAX_GRID_DIM_Z)},
        .sharedMemPerBlock = OF(MAX_SHARED_MEMORY_PER_BLOCK),
        .sharedMemPerMultiprocessor = OF(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR),
        .regsPerBlock = OF(MAX_REGISTERS_PER_BLOCK),
        .regsPerMultiprocessor = OF(MAX_REGISTERS_PER_MULTIPROCESSOR),
        .multiProcessorCount = OF(MULTIPROCESSOR_COUNT),
        .clockRate = OF(CLOCK_RATE),
        .memoryClockRate = OF(MEMORY_CLOCK_RATE),
        .memoryBusWidth = OF(GLOBAL_MEMORY_BUS_WIDTH),
        .l2CacheSize = OF(L2_CACHE_SIZE),
    };
    strcpy(properties->name, gpu->name);
    return cudaSuccess;
}

cudaError_t cudaGetFuncBySymbol(cudaFunction_t *function, const void *host) {
    int device;
    cudaGetDevice(&device);
    pthread_mutex_lock(&lock);
    struct registered **found = tfind(&(struct registered){host}, &registered, by_host);
    CUresult result = CUDA_ERROR_NOT_FOUND;
    if (found) {
        CUmodule *module = &(*found)->fatbin->modules[device];
        result = *module ? CUDA_SUCCESS : cuModuleLoadData(module, (*found)->fatbin->wrapper);
        result = result ?: cuModuleGetFunction(function, *module, (*found)->name);
    }
    pthread_mutex_unlock(&lock);
    return noted(result);
}

cudaError_t cudaLaunchKernel(const void *host, dim3 grid, dim3 block, void **arguments,
                             size_t shared_bytes, cudaStream_t stream) {
    CUfunction function;
    return cudaGetFuncBySymbol(&function, host)
           ?: noted(cuLaunchKernel(function, grid.x, grid.y, grid.z, block.x, block.y, block.z,
                                   shared_bytes, stream, arguments, NULL));
}

cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes *attributes, const void *host) {
    CUfunction function;
    cudaError_t error = cudaGetFuncBySymbol(&function, host);
    memset(attributes, 0, offsetof(struct cudaFuncAttributes, clusterDimMustBeSet));
    attributes->maxThreadsPerBlock = MOST_THREADS;
    attributes->numRegs = REGISTERS;
    attributes->binaryVersion = current_gpu->arch;
    /* CUB tunes by this. TensorFlow's newest PTX is for 9.0. */
    attributes->ptxVersion = current_gpu->arch < 90 ? current_gpu->arch / 10 * 10 : 90;
    return error;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
    int *blocks, const void *host, int threads, size_t shared_bytes, unsigned int flags) {
    return noted(cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks, NULL, threads, shared_bytes));
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, const void *host, int threads,
                                                          size_t shared_bytes) {
    return cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, host, threads, shared_bytes, 0);
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t size, enum cudaMemcpyKind kind,
                            cudaStream_t stream) {
    memmove(to, from, size);
    return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void *to, int value, size_t size, cudaStream_t stream) {
    memset(to, value, size);
    return cudaSuccess;
}
