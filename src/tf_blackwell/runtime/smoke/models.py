"""The small Keras programs on which users first meet a failure."""

import io
from contextlib import redirect_stdout
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_blackwell.runtime.selftest.check import CheckOutput, Target, require_right
from tf_blackwell.runtime.smoke.device import TF32_TOLERANCE, expect, on, require_placed, samples


def classifier(target: Target) -> CheckOutput:
    """Train a small classifier with Keras's defaults, which use XLA on a GPU."""
    x = samples(1280, 20)
    labels = (x @ samples(20, 3)).argmax(axis=1)
    model = _dense_model()
    model.compile(keras.optimizers.Adam(0.01), _cross_entropy(), metrics=["accuracy"])
    model.fit(x[:1024], labels[:1024], epochs=4, verbose=0)
    _require_weights_placed(target, model)
    logits = model(x[1024:])
    expect(target, "the prediction", logits, _numpy_dense(model, x[1024:]), TF32_TOLERANCE)
    accuracy = (logits.numpy().argmax(axis=1) == labels[1024:]).mean()
    require_right(accuracy > 0.8, f"the accuracy on held-out data is {accuracy:.0%}")
    return CheckOutput(f"accuracy {accuracy:.0%}")


def image_dataset(target: Target) -> CheckOutput:
    """Train on images of CIFAR-10's shapes and types, whose class is their brightest channel."""
    labels = np.arange(256, dtype=np.uint8).reshape(-1, 1) % 3
    images = np.random.default_rng(0).integers(128, size=(256, 32, 32, 3), dtype=np.uint8)
    images += 100 * (np.arange(3) == labels[:, None, None]).astype(np.uint8)
    # Eager, as tutorials have it: this cast is where the stock wheels stop.
    scaled = tf.cast(images, tf.float32) / 255
    expect(target, "the scaled images", scaled, images / 255)
    data = tf.data.Dataset.from_tensor_slices((scaled, labels)).shuffle(256, seed=0).batch(32)

    keras.utils.set_random_seed(0)
    layers = keras.layers
    model = keras.Sequential(
        [
            keras.Input((32, 32, 3)),
            layers.Conv2D(8, 3, activation="relu"),
            layers.MaxPooling2D(),
            layers.BatchNormalization(),
            layers.GlobalAveragePooling2D(),
            layers.Dense(10),
        ]
    )
    model.compile(keras.optimizers.Adam(0.02), _cross_entropy(), jit_compile=False)
    losses = model.fit(data, epochs=4, shuffle=False, verbose=0).history["loss"]
    _require_weights_placed(target, model)
    require_right(losses[-1] < losses[0] / 2, f"the loss went from {losses[0]} to {losses[-1]}")
    return CheckOutput()


def saved_model(target: Target) -> CheckOutput:
    model, x = _dense_model(), samples(16, 20)
    model(x)
    # The Keras in a user's own environment may be too old for `verbose=False`.
    with redirect_stdout(io.StringIO()):
        model.export("exported")
    with on(target):
        loaded = tf.saved_model.load("exported")
        served = loaded.serve(x)
    expect(target, "the loaded model's answer", served, _numpy_dense(model, x), TF32_TOLERANCE)
    return CheckOutput()


def _dense_model() -> Any:
    keras.utils.set_random_seed(0)
    dense, dropout = keras.layers.Dense, keras.layers.Dropout
    return keras.Sequential([keras.Input((20,)), dense(64, "relu"), dropout(0.2), dense(3)])


def _numpy_dense(model: Any, x: Any) -> Any:
    first, first_bias, second, second_bias = (w.numpy() for w in model.trainable_weights)
    return np.maximum(x @ first + first_bias, 0) @ second + second_bias


def _cross_entropy() -> Any:
    return keras.losses.SparseCategoricalCrossentropy(from_logits=True)


def _require_weights_placed(target: Target, model: Any) -> None:
    for weight in model.trainable_weights:
        require_placed(target, weight.path, weight.value)
