"""Takes a job's first step on the GPU. Prints its CPU-seconds and its seconds, after the import."""

import os
import sys
import time

import keras
import numpy as np
import tensorflow as tf
from keras import layers


def cpu_seconds():
    return sum(os.times()[:4])  # With children, such as ptxas.


def train(model, inputs):
    model.compile("adamw", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    model.fit(inputs, np.zeros(len(inputs), np.int32), batch_size=len(inputs), verbose=0)


def dense():
    hidden = [layers.Dense(96, "relu"), layers.Dropout(0.1), layers.Dense(48, "tanh")]
    train(keras.Sequential([keras.Input((40,)), *hidden, layers.Dense(7)]), np.ones((64, 40)))


def transformer(blocks=2, width=192, length=96):
    tokens = keras.Input((length,), dtype="int32")
    x = layers.Embedding(8000, width)(tokens)
    for _ in range(blocks):
        normal = layers.LayerNormalization()(x)
        x += layers.MultiHeadAttention(width // 64, 64, dropout=0.1)(normal, normal)
        x += layers.Dense(width)(layers.Dense(4 * width, "gelu")(layers.LayerNormalization()(x)))
    logits = layers.Dense(5, dtype="float32")(layers.GlobalMaxPooling1D()(x))
    train(keras.Model(tokens, logits), np.ones((16, length), np.int32))


def large():
    keras.mixed_precision.set_global_policy("mixed_bfloat16")
    transformer(blocks=6, width=512, length=256)


def eager():
    x = tf.fill((48, 48), 0.5)
    unary = "abs acos asinh atan ceil cosh erfc exp expm1 floor log log1p reciprocal rint rsqrt"
    for name in [*unary.split(), "sigmoid", "sign", "sin", "softplus", "sqrt", "square", "tan"]:
        getattr(tf.math, name)(x)
    for name in ("atan2", "divide", "greater", "less_equal", "maximum", "pow", "subtract", "xlogy"):
        getattr(tf.math, name)(x, x)


cpu_at_start, started = cpu_seconds(), time.perf_counter()
if not tf.config.list_physical_devices("GPU"):
    sys.exit("TensorFlow finds no GPU")
globals()[sys.argv[1]]()
tf.test.experimental.sync_devices()
print(f"{cpu_seconds() - cpu_at_start:.2f} {time.perf_counter() - started:.2f}")
