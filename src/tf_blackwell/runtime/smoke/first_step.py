"""Trains one model with nothing compiled, and then in a new process with what that cached."""

import math
from collections.abc import Callable

import keras
import tensorflow as tf

from tf_blackwell.runtime.selftest.check import (
    CheckOutput,
    NothingToCheckError,
    Target,
    require,
    require_right,
)
from tf_blackwell.runtime.smoke import finetune
from tf_blackwell.runtime.smoke.device import require_placed
from tf_blackwell.runtime.startup.at_import import flags
from tf_blackwell.runtime.startup.at_import.settings import EXECUTABLES


def cold(target: Target) -> CheckOutput:
    return _train(target, lambda: "")


def warm(target: Target) -> CheckOutput:
    """Check that cached code learns too. A run that compiled its own shows nothing about that."""
    startup = tf._startup
    if not (startup.is_on and startup.settings["hooks"]):
        raise NothingToCheckError("the start-up code is off, so nothing is cached")
    if EXECUTABLES in flags.caches_ruled_out():
        raise NothingToCheckError("XLA_FLAGS or TF_XLA_FLAGS turn the cache of executables off")
    return _train(target, _require_cached)


def _require_cached() -> str:
    caches = tf._startup.caches
    require(caches and EXECUTABLES in caches.kinds, "the cache is on, but it stopped working")
    require(caches.folders[EXECUTABLES].shown, "the cold run cached no executable")
    require(not caches.compiled[EXECUTABLES], "it compiled again, and did not use the cache")
    return f", with {sum(len(folder.shown) for folder in caches.folders.values())} kept entries"


def _train(target: Target, check_cache: Callable[[], str]) -> CheckOutput:
    keras.utils.set_random_seed(0)
    model = finetune.transformer()
    finetune.prepare(model, xla=True)
    data = finetune.batches(lambda tokens: tf.reverse(tokens, [-1]), finetune.STEPS, seed=2)
    initial = model.get_weights()
    first = finetune.timed_fit(model, data)[0]
    for weight in model.trainable_weights:
        require_placed(target, weight.path, weight.value)
    about_cache = check_cache()
    pairs = zip(initial, model.get_weights(), strict=True)
    require_right(any((old != new).any() for old, new in pairs), "the weights did not change")
    chance = math.log(finetune.VOCABULARY)
    loss = model.fit(data.take(2), shuffle=False, verbose=0).history["loss"][0]
    require_right(
        0 < loss < finetune.REQUIRED_LOSS_RATIO * chance, f"the loss went from {chance} to {loss}"
    )
    return CheckOutput(f"loss {chance:.2f} to {loss:.2f}{about_cache}", {"first_step": first})
