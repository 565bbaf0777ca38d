/* The driver's calls for memory. A GPU's memory is the host's, and takes room only once written. */
#include "device.h"
#include <pthread.h>
#include <sys/mman.h>

enum { GRANULE = 2 << 20 };

static struct allocation { CUdeviceptr start; size_t size; struct gpu *gpu; struct allocation *next; } *allocations;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* `gpu` is NULL for the host's memory. */
static CUresult allocate(CUdeviceptr *address, size_t size, struct gpu *gpu) {
    void *room = mmap(NULL, size + GRANULE, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (room == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
    *address = ((CUdeviceptr)room + GRANULE - 1) / GRANULE * GRANULE;
    struct allocation *added = malloc(sizeof *added);
    pthread_mutex_lock(&lock);
    *added = (struct allocation){*address, size, gpu, allocations};
    allocations = added;
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}

static const struct allocation *holding(CUdeviceptr address) {
    const struct allocation *each = allocations;
    while (each && address - each->start >= each->size) each = each->next;
    return each;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
    if (!current_gpu) return CUDA_ERROR_INVALID_CONTEXT;
    return size > current_gpu->memory ? CUDA_ERROR_OUT_OF_MEMORY : allocate(address, size, current_gpu);
}

CUresult cuMemHostAlloc(void **address, size_t size, unsigned int flags) {
    return allocate((CUdeviceptr *)address, size, NULL);
}

CUresult cuMemFree(CUdeviceptr address) {
    const struct allocation *found = holding(address);
    if (!found) return CUDA_ERROR_INVALID_VALUE;
    madvise((void *)found->start, found->size, MADV_DONTNEED);
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t *free, size_t *total) {
    if (!current_gpu) return CUDA_ERROR_INVALID_CONTEXT;
    *total = *free = current_gpu->memory;
    return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr address) {
    const struct allocation *found = holding(address);
    if (!found) return CUDA_ERROR_INVALID_VALUE;
    if (attribute == CU_POINTER_ATTRIBUTE_CONTEXT) *(struct gpu **)value = found->gpu;
    else if (attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
        *(int *)value = found->gpu ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
    else if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL) *(int *)value = found->gpu ? found->gpu - gpus : 0;
    else if (attribute == CU_POINTER_ATTRIBUTE_IS_MANAGED) *(int *)value = false;
    else return CUDA_ERROR_NOT_SUPPORTED;
    return CUDA_SUCCESS;
}

/* TensorFlow 2.22 reserves addresses and maps memory to them. Here the addresses are the memory. */
CUresult cuMemGetAllocationGranularity(size_t *size, const CUmemAllocationProp *properties,
                                       CUmemAllocationGranularity_flags kind) {
    *size = GRANULE;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr *address, size_t size, size_t alignment, CUdeviceptr hint,
                             unsigned long long flags) {
    return allocate(address, size, current_gpu);
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
                     const CUmemAllocationProp *properties, unsigned long long flags) {
    *handle = (CUmemGenericAllocationHandle)new_handle();
    return CUDA_SUCCESS;
}

#define COPY(name, To, From, ...)                               \
    CUresult name(To to, From from, size_t size, ##__VA_ARGS__) { \
        memmove((void *)to, (const void *)from, size);          \
        return CUDA_SUCCESS;                                    \
    }
COPY(cuMemcpyHtoD, CUdeviceptr, const void *)
COPY(cuMemcpyDtoH, void *, CUdeviceptr)
COPY(cuMemcpyDtoD, CUdeviceptr, CUdeviceptr)
COPY(cuMemcpyAsync, CUdeviceptr, CUdeviceptr, CUstream stream)
COPY(cuMemcpyHtoDAsync, CUdeviceptr, const void *, CUstream stream)
COPY(cuMemcpyDtoHAsync, void *, CUdeviceptr, CUstream stream)
COPY(cuMemcpyDtoDAsync, CUdeviceptr, CUdeviceptr, CUstream stream)

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_gpu, CUdeviceptr from, CUcontext from_gpu,
                           size_t size, CUstream stream) {
    record("exchange %zu", size);
    return cuMemcpyDtoD(to, from, size);
}

/* XLA fences every candidate kernel with 8 MiB of a pattern, which only a kernel would read. */
enum { LARGEST_FILL = 4 << 20 };

#define FILL(name, Value, ...)                                                    \
    CUresult name(CUdeviceptr to, Value value, size_t count, ##__VA_ARGS__) {     \
        if (value && count * sizeof value > LARGEST_FILL) return CUDA_SUCCESS;    \
        for (size_t i = 0; i < count; i++) ((Value *)to)[i] = value;              \
        return CUDA_SUCCESS;                                                      \
    }
FILL(cuMemsetD8, unsigned char)
FILL(cuMemsetD32, unsigned int)
FILL(cuMemsetD8Async, unsigned char, CUstream stream)
FILL(cuMemsetD32Async, unsigned int, CUstream stream)
