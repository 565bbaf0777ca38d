/* Decides whether a GPU can run a piece of code. It shares nothing with the audit that it tests.
 *
 * A fatbin's own word is not taken: an entry is unpacked, and must be what its header says.
 */
#include "device.h"
#include <dlfcn.h>
#include <elf.h>

enum { FATBIN = 0xBA55ED50, WRAPPER = 0x466243B1 };
enum { PTX = 1, CUBIN = 2 };
enum { LZ4 = 0x2000, ZSTD = 0x8000, ONE_ARCHITECTURE = 0x100000 };

struct fatbin { uint32_t magic; uint16_t version, header_size; uint64_t size; };
struct wrapper { uint32_t magic, version; const struct fatbin *fatbin; };
struct entry {
    uint16_t kind, version;
    uint32_t header_size;
    uint64_t padded_size;
    uint32_t compressed_size, unused[2], arch;
    uint64_t name, flags, reserved, unpacked_size;
};

/* apt needs both of these libraries, so every image has them. Their headers would be extra. */
static void *function_in(const char *library, const char *name) {
    void *handle = dlopen(library, RTLD_NOW);
    if (!handle) { fprintf(stderr, "stand-in: %s\n", dlerror()); abort(); }
    return dlsym(handle, name);
}

/* Returns a copy that ends in a zero, or NULL if the entry is damaged. */
static char *unpack(const struct entry *entry, size_t *size) {
    const char *stored = (const char *)entry + entry->header_size;
    size_t found = *size = entry->flags & (LZ4 | ZSTD) ? entry->unpacked_size : entry->padded_size;
    char *content = calloc(1, *size + 1);
    if (entry->flags & LZ4) {
        int (*lz4)(const char *, char *, int, int) = function_in("liblz4.so.1", "LZ4_decompress_safe");
        found = lz4(stored, content, entry->compressed_size, *size);
    } else if (entry->flags & ZSTD) {
        size_t (*zstd)(void *, size_t, const void *, size_t) = function_in("libzstd.so.1", "ZSTD_decompress");
        found = zstd(content, *size, stored, entry->compressed_size);
    } else {
        memcpy(content, stored, *size);
    }
    if (found == *size) return content;
    free(content);
    return NULL;
}

static bool runs(int arch, bool only_there, const struct gpu *gpu) {
    return only_there ? arch == gpu->arch : arch / 10 == gpu->arch / 10 && arch <= gpu->arch;
}

static int cubin_arch(const char *cubin) {
    const Elf64_Ehdr *header = (const void *)cubin;
    if (memcmp(cubin, ELFMAG, SELFMAG) || header->e_machine != EM_CUDA) return 0;
    return (header->e_ident[EI_ABIVERSION] >= 8 ? header->e_flags >> 8 : header->e_flags) & 0xFF;
}

static size_t cubin_size(const char *cubin) {
    const Elf64_Ehdr *header = (const void *)cubin;
    return header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr);
}

const char *cubin_section(const struct module *module, const char *name, size_t *size) {
    const Elf64_Ehdr *header = (const void *)module->cubin;
    const Elf64_Shdr *sections = (const void *)(module->cubin + header->e_shoff);
    const char *names = module->cubin + sections[header->e_shstrndx].sh_offset;
    for (const Elf64_Shdr *section = sections; section < sections + header->e_shnum; section++)
        if (!strcmp(names + section->sh_name, name)) {
            *size = section->sh_size;
            return module->cubin + section->sh_offset;
        }
    return NULL;
}

static CUresult judge_ptx(const char *text, const struct gpu *gpu) {
    const char *directive = ".target sm_", *target = text ? strstr(text, directive) : NULL;
    if (!target) return CUDA_ERROR_INVALID_IMAGE;
    char *suffix;
    int arch = number_at(target + strlen(directive), &suffix);
    if (arch > gpu->arch) return CUDA_ERROR_NO_BINARY_FOR_GPU;
    if (is_set("CUDA_DISABLE_PTX_JIT", "1")) return CUDA_ERROR_JIT_COMPILATION_DISABLED;
    bool locked = *suffix == 'a' || *suffix == 'f';
    return !locked || runs(arch, *suffix == 'a', gpu) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_PTX;
}

static CUresult judge_fatbin(const struct fatbin *fatbin, const struct gpu *gpu,
                                struct module *loaded) {
    const struct entry *cubin = NULL, *ptx = NULL;
    const char *next = (const char *)fatbin + fatbin->header_size, *end = next + fatbin->size;
    while (next < end) {
        const struct entry *entry = (const void *)next;
        if (entry->header_size < sizeof *entry) return CUDA_ERROR_INVALID_IMAGE;
        if (entry->kind == CUBIN && runs(entry->arch, entry->flags & ONE_ARCHITECTURE, gpu)
            && (!cubin || entry->arch > cubin->arch))
            cubin = entry;
        if (entry->kind == PTX && entry->arch <= gpu->arch && (!ptx || entry->arch > ptx->arch))
            ptx = entry;
        next += entry->header_size + entry->padded_size;
    }
    if (next != end) return CUDA_ERROR_INVALID_IMAGE;
    if (cubin) {
        loaded->cubin = unpack(cubin, &loaded->size);
        bool whole = loaded->cubin && cubin_arch(loaded->cubin) == cubin->arch
                     && cubin_size(loaded->cubin) <= loaded->size;
        return whole ? CUDA_SUCCESS : CUDA_ERROR_INVALID_IMAGE;
    }
    if (!ptx) return CUDA_ERROR_NO_BINARY_FOR_GPU;
    size_t size;
    char *text = unpack(ptx, &size);
    CUresult result = judge_ptx(text, gpu);
    free(text);
    return result;
}

static CUresult judge_cubin(const char *cubin, const struct gpu *gpu, struct module *loaded) {
    loaded->size = cubin_size(cubin);
    loaded->cubin = memcpy(malloc(loaded->size), cubin, loaded->size);
    /* FNV-1a, by which a test sees that two runs got the same machine code. */
    uint64_t digest = 0xcbf29ce484222325;
    for (size_t i = 0; i < loaded->size; i++) digest = (digest ^ (uint8_t)cubin[i]) * 0x100000001b3;
    record("code %016lx", digest);
    return runs(cubin_arch(cubin), false, gpu) ? CUDA_SUCCESS : CUDA_ERROR_NO_BINARY_FOR_GPU;
}

CUresult judge(const void *image, const struct gpu *gpu, struct module *loaded) {
    const char *origin, *refused = getenv("STAND_IN_REFUSE");
    CUresult result;
    if (*(const uint32_t *)image == WRAPPER) {
        origin = "cuda-c++";
        result = judge_fatbin(((const struct wrapper *)image)->fatbin, gpu, loaded);
    } else if (*(const uint32_t *)image == FATBIN) {
        origin = "fatbin";
        result = judge_fatbin(image, gpu, loaded);
    } else if (!memcmp(image, ELFMAG, SELFMAG)) {
        origin = "cubin";
        result = judge_cubin(image, gpu, loaded);
    } else {
        origin = "ptx";
        result = judge_ptx(image, gpu);
        const char *entry = strstr(image, ".entry ");
        if (entry) record("ptx %.*s", (int)strcspn(entry + 7, "( \n"), entry + 7);
    }
    if (refused && loaded->cubin && memmem(loaded->cubin, loaded->size, refused, strlen(refused)))
        result = CUDA_ERROR_INVALID_IMAGE;
    record("load %s %s", result ? "refused" : loaded->cubin ? "native" : "jit", origin);
    return result;
}
