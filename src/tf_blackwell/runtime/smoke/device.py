"""Makes TensorFlow use the device that was asked for, and checks what comes back from it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import tensorflow as tf

from tf_blackwell.core.capability import Capability
from tf_blackwell.runtime.selftest.check import CheckOutput, Target, require, require_right

# From Ampere on, float32 products use TF32, with 10 bits of mantissa.
TF32_TOLERANCE = 5e-3


def start(target: Target) -> CheckOutput:
    """Check that TensorFlow is the labelled version, and that it sees the target's GPU."""
    labelled = target.manifest.labels["tensorflow"]
    found = tf.__version__
    require(found.split("+")[0] == labelled, f"this is {found}, and should be {labelled}")
    gpus = tf.config.list_physical_devices("GPU")
    require(gpus or not target.capability, "TensorFlow finds no GPU, and would run on CPU")
    details = [tf.config.experimental.get_device_details(gpu) for gpu in gpus]
    seen = [Capability(*each["compute_capability"]) for each in details]
    require(seen == [target.capability] or not seen, "TensorFlow sees another GPU")
    # Creates the device, so that a failure to do so is not blamed on the next check.
    tf.config.list_logical_devices()
    return CheckOutput(found)


@contextmanager
def on(target: Target) -> Iterator[None]:
    """Ask for the target's device. TensorFlow takes it as a wish, so check each result's place."""
    with tf.device(f"/{target.kind}:0"):
        yield


def require_placed(target: Target, what: str, tensor: Any) -> None:
    where = tensor.device
    require(f"device:{target.kind}:" in where, f"{what} is on {where}, not the {target.kind}")


def expect(target: Target, what: str, tensor: Any, reference: Any, tolerance: float = 1e-5) -> None:
    """Check a tensor's device and values. `tolerance` is relative to the reference's largest."""
    require_placed(target, what, tensor)
    actual, reference = np.asarray(tensor).astype(np.complex128), np.asarray(reference)
    require(actual.shape == reference.shape, f"{what} has the shape {actual.shape}")
    error = np.abs(actual - reference).max() / np.abs(reference).max()
    require_right(
        error <= tolerance, f"{what} differs from the reference by {error:.2g} of its range"
    )


def samples(*shape: int) -> Any:
    """Return random values that are the same on every run, and unrelated between shapes."""
    return np.random.default_rng(shape).standard_normal(shape, np.float32)
