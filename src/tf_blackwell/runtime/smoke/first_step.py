"""Trains one model in two new processes: with nothing compiled, and with what the first kept."""

import math
from collections import Counter
from dataclasses import replace
from pathlib import Path

import keras
import tensorflow as tf

from tf_blackwell.runtime.selftest.check import (
    CheckOutput,
    NothingToCheckError,
    Target,
    require_right,
)
from tf_blackwell.runtime.smoke import finetune
from tf_blackwell.runtime.smoke.device import require_placed
from tf_blackwell.runtime.startup.at_import import flags, store
from tf_blackwell.runtime.startup.at_import.desk import EXECUTABLES


def cold(target: Target) -> CheckOutput:
    return _train(target)


def warm(target: Target) -> CheckOutput:
    """Check that kept code learns too. A run that compiled its own shows nothing about that."""
    before, output = _kept(), _train(target)
    if not before[EXECUTABLES]:
        raise NothingToCheckError("the cold run kept no executable")
    if _kept()[EXECUTABLES] > before[EXECUTABLES] or not _has_only_kept_executables():
        raise NothingToCheckError("it compiled again, and did not use what the cold run kept")
    return replace(output, detail=f"{output.detail}, with {before.total()} kept entries")


def _train(target: Target) -> CheckOutput:
    keras.utils.set_random_seed(0)
    model = finetune.transformer()
    finetune.prepare(model, xla=True)
    data = finetune.batches(lambda tokens: tf.reverse(tokens, [-1]), finetune.STEPS, seed=2)
    initial = model.get_weights()
    first = finetune.timed_fit(model, data)[0]
    # This process is killed, and has no moment of its own to keep the rest.
    if caches := tf._startup.caches:
        caches.keep()
    for weight in model.trainable_weights:
        require_placed(target, weight.path, weight.value)
    pairs = zip(initial, model.get_weights(), strict=True)
    require_right(any((old != new).any() for old, new in pairs), "the weights did not change")
    chance = math.log(finetune.VOCABULARY)
    loss = model.fit(data.take(2), shuffle=False, verbose=0).history["loss"][0]
    require_right(
        0 < loss < finetune.REQUIRED_LOSS_RATIO * chance, f"the loss went from {chance} to {loss}"
    )
    return CheckOutput(f"loss {chance:.2f} to {loss:.2f}", {"first_step": first})


def _has_only_kept_executables() -> bool:
    """Return whether this process was given some, and wrote none that the store did not take."""
    caches = tf._startup.caches
    folder = caches and caches.executable_flags().get(flags.EXECUTABLES)
    return bool(folder) and {path.is_symlink() for path in Path(folder).iterdir()} == {True}


def _kept() -> Counter[str]:
    folder = store.location()
    shelves = [path for path in folder.glob("*") if path.name != store.DRIVER] if folder else []
    return Counter(kind for shelf in shelves for kind, _, _ in store.entries(shelf))
