"""Takes a training step with each model that is named, as users write them, on the GPU."""

import sys

import keras
import numpy as np
import tensorflow as tf
from keras import layers


def dense():
    stack = [keras.Input((16,)), layers.Dense(16, "relu"), layers.Dropout(0.2), layers.Dense(4)]
    return keras.Sequential(stack), np.ones((8, 16), np.float32)


def attention():
    keras.mixed_precision.set_global_policy("mixed_float16")
    tokens = keras.Input((16,), dtype="int32")
    x = layers.Embedding(50, 16)(tokens)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(1, 16, dropout=0.1)(x, x))
    logits = layers.Dense(4, dtype="float32")(layers.GlobalAveragePooling1D()(x))
    return keras.Model(tokens, logits), np.ones((8, 16), np.int32)


for name in sys.argv[1:]:
    model, inputs = {"dense": dense, "attention": attention}[name]()
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    model.fit(inputs, np.zeros(len(inputs), np.int32), verbose=0)
    (device,) = {tf.DeviceSpec.from_string(w.value.device).device_type for w in model.weights}
    print(name, device, "XLA" if model.jit_compile else "no XLA", model.compute_dtype)
