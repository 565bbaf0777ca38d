"""Trains a small transformer to reverse sequences, then fine-tunes a saved copy to rotate them.

Each output token comes from another position, so neither task is learnt without attention.
"""

import itertools
import statistics
import time
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_blackwell.runtime.selftest.check import CheckOutput, Target, require, require_right
from tf_blackwell.runtime.smoke.device import require_placed

VOCABULARY = 16
LENGTH = 8
WIDTH = 32
BATCH = 64
STEPS = 250
# A loss that merely drifts down proves little. Working runs end far below this.
REQUIRED_LOSS_RATIO = 0.5

Task = Callable[[Any], Any]


def run(target: Target) -> CheckOutput:
    keras.utils.set_random_seed(0)
    # TensorFlow's own kernels first and XLA second: they fail in different ways.
    model = transformer()
    _train(model, lambda tokens: tf.reverse(tokens, [-1]), target, xla=False)

    model.save("model.keras")
    loaded = keras.models.load_model("model.keras", compile=False)
    for saved, restored in zip(model.get_weights(), loaded.get_weights(), strict=True):
        require_right(np.array_equal(saved, restored), "the weights changed in saving and loading")

    return _train(loaded, lambda tokens: tf.roll(tokens, 1, -1), target, xla=True)


def transformer() -> Any:
    tokens = keras.Input((LENGTH,), dtype="int32")
    positions = keras.ops.cumsum(keras.ops.ones_like(tokens), axis=1) - 1
    x = keras.layers.Embedding(VOCABULARY, WIDTH)(tokens)
    x = keras.layers.LayerNormalization()(x + keras.layers.Embedding(LENGTH, WIDTH)(positions))
    attended = keras.layers.MultiHeadAttention(num_heads=2, key_dim=WIDTH // 2)(x, x)
    x = keras.layers.LayerNormalization()(x + attended)
    hidden = keras.layers.Dropout(0.05)(keras.layers.Dense(2 * WIDTH, activation="gelu")(x))
    x = keras.layers.LayerNormalization()(x + keras.layers.Dense(WIDTH)(hidden))
    return keras.Model(tokens, keras.layers.Dense(VOCABULARY)(x))


def batches(task: Task, count: int, seed: int) -> Any:
    tokens = np.random.default_rng(seed).integers(VOCABULARY, size=(count * BATCH, LENGTH))
    data = tf.data.Dataset.from_tensor_slices(tokens.astype("int32")).batch(BATCH, True)
    return data.map(lambda batch: (batch, task(batch))).prefetch(2)


def prepare(model: Any, *, xla: bool) -> None:
    model.compile(
        optimizer=keras.optimizers.Adam(5e-3),
        loss=keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        jit_compile=xla,
    )
    require(model.jit_compile == xla, "Keras turned XLA off")


def _train(model: Any, task: Task, target: Target, *, xla: bool) -> CheckOutput:
    prepare(model, xla=xla)
    held_out = batches(task, 2, seed=1)
    initial = [weight.numpy() for weight in model.trainable_weights]
    before = float(model.evaluate(held_out, verbose=0))
    steps = timed_fit(model, batches(task, STEPS, seed=2))
    after = float(model.evaluate(held_out, verbose=0))

    require_right(after < REQUIRED_LOSS_RATIO * before, f"the loss went from {before} to {after}")
    for weight, old in zip(model.trainable_weights, initial, strict=True):
        require_placed(target, weight.path, weight.value)
        # Only matrices: the bias of attention's keys has no gradient.
        require_right(
            old.ndim < 2 or (weight.numpy() != old).any(), f"{weight.path} did not change"
        )
    timings = {"first_step": steps[0], "steady_step": statistics.median(steps[1:])}
    return CheckOutput(f"loss {before:.2f} to {after:.2f}", timings)


def timed_fit(model: Any, data: Any) -> list[float]:
    """Train, and return the seconds of each step. The first includes tracing and compiling."""
    clock = [time.perf_counter()]

    def note(_batch: int, logs: dict[str, Any]) -> None:
        float(logs["loss"])  # Waits for the device.
        clock.append(time.perf_counter())

    timer = keras.callbacks.LambdaCallback(on_train_batch_end=note)
    model.fit(data, shuffle=False, verbose=0, callbacks=[timer])
    return [end - start for start, end in itertools.pairwise(clock)]
