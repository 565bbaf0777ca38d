/* A stand-in for an NVIDIA GPU, on which the real TensorFlow, XLA and ptxas run.
 *
 * It accepts or refuses code as a driver would, copies memory, and does no arithmetic. The driver and
 * the runtime are compiled against NVIDIA's headers, which check every prototype.
 *
 * STAND_IN_GPUS    "name,arch,free MiB;..." The UUID of the nth GPU is 16 bytes of n times 0x11.
 * STAND_IN_LOG     A file that gets a line for each library, load and launch.
 * STAND_IN_REFUSE  Text: machine code that holds it does not load.
 * STAND_IN_INIT    What cuInit returns.
 */
#pragma once
#define _GNU_SOURCE
#include <cuda.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define INTERNAL __attribute__((visibility("hidden")))

enum { MOST_GPUS = 8, MOST_THREADS = 1024, REGISTERS = 32, DRIVER_VERSION = 13000 };

/* A CUcontext points at one of these. */
struct gpu {
    char name[64];
    int arch, number;
    size_t memory;
};

/* What a CUmodule points at. `cubin` is NULL where the driver would have compiled PTX. */
struct module {
    const char *cubin;
    size_t size;
};

/* gpus.c */
INTERNAL extern struct gpu gpus[];
INTERNAL extern int gpu_count;
INTERNAL extern __thread struct gpu *current_gpu;
INTERNAL int attribute_of(const struct gpu *gpu, CUdevice_attribute attribute);
INTERNAL int number_at(const char *text, char **end);
INTERNAL bool is_set(const char *variable, const char *value);
INTERNAL void record(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* driver.c */
INTERNAL void *new_handle(void);

/* judge.c */
INTERNAL CUresult judge(const void *image, const struct gpu *gpu, struct module *loaded);
INTERNAL const char *cubin_section(const struct module *module, const char *name, size_t *size);
