/* cuDNN, as far as TensorFlow reads its answers: one engine fits every convolution, and a recurrent
 * layer's weights have the size that TensorFlow expects. */
#include "device.h"

/* One type serves as every kind of descriptor. */
struct descriptor { int element_size, inputs, units, gates, tensor_size; };

#define MAKES(name) \
    int name(struct descriptor **made) { *made = calloc(1, sizeof **made); return 0; }
MAKES(cudnnCreate)
MAKES(cudnnCreateActivationDescriptor)
MAKES(cudnnCreateConvolutionDescriptor)
MAKES(cudnnCreateDropoutDescriptor)
MAKES(cudnnCreateFilterDescriptor)
MAKES(cudnnCreatePoolingDescriptor)
MAKES(cudnnCreateRNNDataDescriptor)
MAKES(cudnnCreateRNNDescriptor)
MAKES(cudnnCreateTensorDescriptor)

int cudnnBackendCreateDescriptor(int kind, struct descriptor **made) { return cudnnCreate(made); }

const char *cudnnGetErrorString(int status) { return "a status of the stand-in's cuDNN"; }

int cudnnBackendGetAttribute(void *descriptor, int attribute, int type, int64_t wanted,
                             int64_t *count, void *values) {
    enum { HEURISTIC_RESULTS = 202, ENGINE = 300, ENGINE_CONFIG = 401, ENGINE_COUNT = 802 };
    enum { INT64 = 3 };
    bool is_one = attribute == HEURISTIC_RESULTS || attribute == ENGINE || attribute == ENGINE_CONFIG
                  || type == INT64;
    if (count) *count = is_one;
    if (type == INT64 && wanted) *(int64_t *)values = attribute == ENGINE_COUNT;
    return 0;
}

int cudnnDropoutGetStatesSize(void *handle, size_t *size) { *size = 256; return 0; }

/* Only one layer in one direction, which is all that Keras asks for. */
int cudnnSetRNNDescriptor_v8(struct descriptor *layer, int algorithm, int cell, int bias,
                             int direction, int input_mode, int type, int precision, int math,
                             int inputs, int units) {
    enum { LSTM = 2, GRU = 3 };
    enum { FLOAT = 0, DOUBLE = 1 };
    *layer = (struct descriptor){
        .element_size = type == FLOAT ? 4 : type == DOUBLE ? 8 : 2,
        .inputs = inputs,
        .units = units,
        .gates = cell == LSTM ? 4 : cell == GRU ? 3 : 1,
    };
    return 0;
}

int cudnnGetRNNWeightSpaceSize(void *handle, const struct descriptor *layer, size_t *size) {
    *size = (size_t)layer->gates * layer->units * (layer->inputs + layer->units + 2) * layer->element_size;
    return 0;
}

/* Each gate has a matrix and a bias for the input, and then the same for the state. */
int cudnnGetRNNWeightParams(void *handle, const struct descriptor *layer, int depth, size_t size,
                            char *weights, int part, struct descriptor *matrix, void **matrix_address,
                            struct descriptor *bias, void **bias_address) {
    matrix->tensor_size = layer->units * (part < layer->gates ? layer->inputs : layer->units);
    bias->tensor_size = layer->units;
    *matrix_address = *bias_address = weights;
    return 0;
}

int cudnnGetTensorNdDescriptor(const struct descriptor *tensor, int wanted, int *type, int *rank,
                               int *sizes, int *strides) {
    *type = 0, *rank = 3;
    sizes[0] = sizes[2] = 1, sizes[1] = tensor->tensor_size;
    return 0;
}

int cudnnGetRNNTempSpaceSizes(void *handle, void *layer, int mode, void *data, size_t *workspace,
                              size_t *reserved) {
    *workspace = *reserved = 256;
    return 0;
}
