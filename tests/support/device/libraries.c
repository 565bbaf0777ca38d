/* cuBLAS, cuSOLVER, cuFFT and cuSPARSE, as far as TensorFlow reads their answers. redirect.c lets
 * every other call succeed. Their headers come only with gigabytes of code, and are not used. */
#include "device.h"

void stand_in_note_call(const char *library, const char *function) {
    char *path = realpath(library, NULL);
    record("call %s %s", function, path);
    free(path);
}

#define MAKES(name) int name(void **made) { *made = new_handle(); return 0; }
MAKES(cublasCreate_v2)
MAKES(cublasLtCreate)
MAKES(cublasLtMatmulDescCreate)
MAKES(cublasLtMatmulPreferenceCreate)
MAKES(cublasLtMatrixLayoutCreate)
MAKES(cusolverDnCreate)
MAKES(cusparseCreate)

int cublasGetVersion_v2(void *handle, int *version) { *version = 120900; return 0; }

int cublasLtMatmulAlgoGetHeuristic(void *handle, void *product, void *a, void *b, void *c, void *d,
                                   void *preference, int wanted, void *results, int *found) {
    enum { RESULT_SIZE = 96 };
    memset(results, 0, RESULT_SIZE);
    *found = 1;
    return 0;
}

int cufftCreate(int *plan) { *plan = 1; return 0; }

int cufftMakePlanMany64(int plan, int rank, void *sizes, void *in, long in_stride, long in_distance,
                        void *out, long out_stride, long out_distance, int type, long batch,
                        size_t *workspace) {
    *workspace = 0;
    return 0;
}

/* The factorisations that the self-test asks for report their outcome in memory, which TensorFlow does not clear. */
#define REPORTS(name, ...) int name(void *handle, __VA_ARGS__, int *outcome) { *outcome = 0; return 0; }
REPORTS(cusolverDnDpotrfBatched, int triangle, int order, void *matrices, int stride)
REPORTS(cublasDgetrfBatched, int order, void *matrices, int stride, int *pivots)
REPORTS(cublasDgetrsBatched, int transposed, int order, int columns, void *matrices, int stride,
        int *pivots, void *right, int right_stride)
