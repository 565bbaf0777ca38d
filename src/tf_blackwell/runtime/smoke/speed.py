"""Times whole training steps under XLA, with the data already on the GPU."""

import statistics
import time
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from tf_blackwell.runtime.selftest.check import CheckOutput, NothingToCheckError, Target
from tf_blackwell.runtime.smoke.device import on, require_placed, samples
from tf_blackwell.runtime.startup.at_import import flags

ROUNDS, STEPS_IN_A_ROUND = 7, 30


def transformer(target: Target) -> CheckOutput:
    blocks, width, length, batch, vocabulary = 4, 512, 256, 32, 4096
    has_bfloat16 = target.capability and target.capability.major >= 8
    policy = "mixed_bfloat16" if has_bfloat16 else "mixed_float16"
    keras.mixed_precision.set_global_policy(policy)
    tokens = keras.Input((length,), dtype="int32")
    x = layers.Embedding(vocabulary, width)(tokens)
    for _ in range(blocks):
        normal = layers.LayerNormalization()(x)
        x += layers.MultiHeadAttention(width // 64, 64)(normal, normal)
        x += layers.Dense(width)(layers.Dense(4 * width, "gelu")(layers.LayerNormalization()(x)))
    model = keras.Model(tokens, layers.Dense(vocabulary)(x))
    # TensorFlow keeps int32 tensors on the host.
    data = np.random.default_rng(0).integers(vocabulary, size=(batch, length), dtype=np.int64)
    described = f"Transformer: {blocks} blocks, {width} wide, {batch} x {length} tokens, {policy}"
    return _time(target, described, model, data, np.roll(data, 1, 1))


def dense(target: Target) -> CheckOutput:
    depth, width, batch = 6, 2048, 2048
    hidden = [layers.Dense(width, "gelu") for _ in range(depth)]
    model = keras.Sequential([keras.Input((width,)), *hidden, layers.Dense(10)])
    described = f"Dense: {depth} layers, {width} wide, batch {batch}, float32"
    return _time(target, described, model, samples(batch, width), np.arange(batch) % 10)


def _time(target: Target, described: str, model: Any, *arrays: Any) -> CheckOutput:
    _require_a_choice(target)
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    model.optimizer.build(model.trainable_variables)
    with on(target):
        data = tuple(map(tf.identity, arrays))
    for tensor in (*data, model.trainable_weights[0].value):
        require_placed(target, "the data or the model", tensor)
    step = tf.function(model.train_step, jit_compile=True)

    def seconds(steps: int) -> float:
        started = time.perf_counter()
        losses = [step(data)["loss"] for _ in range(steps)]
        float(losses[-1])  # Waits for the device.
        return (time.perf_counter() - started) / steps

    first = seconds(1)
    steady = statistics.median(seconds(STEPS_IN_A_ROUND) for _ in range(ROUNDS))
    return CheckOutput(described, {"first_step": first, "steady_step": steady})


def _require_a_choice(target: Target) -> None:
    """Stop if TF_BLACKWELL_TUNE has no effect here, as the two ways would then be one."""
    startup = tf._startup
    if not (startup.is_on and startup.settings["hooks"]):
        raise NothingToCheckError("the start-up code is off, so XLA always tunes")
    if flags.TRITON_GEMM in flags.of_user(flags.XLA):
        raise NothingToCheckError(f"XLA_FLAGS sets --{flags.TRITON_GEMM}, which wins. Remove it")
    if target.capability and target.capability.major in startup.settings["triton_fails_on"]:
        raise NothingToCheckError("this TensorFlow cannot tune on this GPU, and always uses cuBLAS")
