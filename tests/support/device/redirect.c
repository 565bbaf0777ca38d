/* Preloaded, to send TensorFlow's calls to NVIDIA's libraries to the stand-in device.
 *
 * TensorFlow opens each library by its own search and then asks dlsym for each function. Only that
 * last step is changed, so a library that TensorFlow would not find, or a function that the real
 * one lacks, is missing here too. Other callers get the real libraries.
 */
#include "device.h"
#include <dlfcn.h>
#include <link.h>

static bool is_nvidias(const char *path) {
    const char *name = basename(path);
    return !strncmp(name, "libcu", 5) || !strncmp(name, "libnccl", 7);
}

/* These need no GPU, so the real library answers. */
static bool asks_for_version(const char *name) {
    return strstr(name, "GetProperty") || strstr(name, "GetVersion") || strstr(name, "GetCudartVersion");
}

static int succeed(void) { return 0; }

void *dlsym(void *library, const char *name) {
    static void *(*real_dlsym)(void *, const char *);
    if (!real_dlsym) real_dlsym = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
    Dl_info caller;
    const char *path = library != RTLD_DEFAULT && library != RTLD_NEXT ? ((struct link_map *)library)->l_name : "";
    if (!is_nvidias(path) || !dladdr(__builtin_return_address(0), &caller) || !strstr(caller.dli_fname, "/tensorflow/"))
        return real_dlsym(library, name); /* A tail call, as RTLD_NEXT depends on who the caller is. */

    void *device = dlopen("libcuda.so.1", RTLD_NOW), *ours = real_dlsym(device, name);
    if (library != device) {
        void *real = real_dlsym(library, name);
        if (!real) return NULL;
        void (*note_call)(const char *, const char *) = real_dlsym(device, "stand_in_note_call");
        note_call(path, name);
        if (!ours && asks_for_version(name)) return real;
    }
    dlerror();
    return ours ?: succeed;
}
