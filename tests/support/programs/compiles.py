"""Takes the named steps in order. `work` fills each of TensorFlow's three caches, on each GPU."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from unittest import mock

import numpy as np
import tensorflow as tf

ONES = np.ones((32, 32), np.float32)


def work():
    for gpu in tf.config.list_logical_devices("GPU"):
        with tf.device(gpu.name):
            x = tf.math.sigmoid(ONES)
            tf.function(lambda x: tf.tanh(x) @ x, jit_compile=True)(x).numpy()
            print("worked on", tf.config.experimental.get_device_details(_card(gpu))["device_name"])


def _card(gpu):
    return tf.config.get_visible_devices("GPU")[int(gpu.name[-1])]


def other_work():
    tf.function(lambda x: tf.sin(x[:16] @ x), jit_compile=True)(tf.constant(ONES)).numpy()


def shapes():
    """One trace, which XLA compiles again for each shape."""
    spec = [tf.TensorSpec([None, 32])]
    function = tf.function(lambda x: tf.cos(x) + 1, input_signature=spec, jit_compile=True)
    for rows in (32, 7):
        function(ONES[:rows]).numpy()


def saved_model():
    module = tf.Module()
    inner = tf.function(lambda x: tf.cos(x) * 3, jit_compile=True)
    module.serve = tf.function(lambda x: inner(x), input_signature=[tf.TensorSpec(ONES.shape)])
    with tempfile.TemporaryDirectory() as folder:
        tf.saved_model.save(module, folder)
        tf.saved_model.load(folder).serve(ONES).numpy()


def without_xla():
    from tensorflow.python.framework import function

    old_style = function.Defun(tf.float32, func_name="old")(lambda x: tf.identity(x))
    tf.function(lambda x: old_style(x))(tf.constant(ONES))


@tf.function(jit_compile=True)
def _draw(x):
    return x + tf.random.normal([32])


def random():
    _draw(tf.constant(ONES)).numpy()


def split_gpu():
    halves = [tf.config.LogicalDeviceConfiguration(2048)] * 2
    tf.config.set_logical_device_configuration(tf.config.list_physical_devices("GPU")[0], halves)


def random_on_both():
    """In one call, so that no Python runs between the two compiles."""

    @tf.function
    def both(x):
        for device in ("GPU:0", "GPU:1"):
            with tf.device(device):
                x = _draw(x)
        return x

    both(tf.constant(ONES)).numpy()


def random_in_sessions():
    with tf.Graph().as_default(), tf.device("GPU:0"):
        x = tf.compat.v1.placeholder(tf.float32, ONES.shape)
        drawn = _draw(x)
        for _ in range(2):
            with tf.compat.v1.Session() as session:
                session.run(drawn, {x: ONES})


def work_in_a_session():
    with tf.Graph().as_default(), tf.compat.v1.Session(config=tf.compat.v1.ConfigProto()) as s:
        x = tf.compat.v1.placeholder(tf.float32, ONES.shape)
        s.run(tf.function(lambda x: tf.tanh(x) @ x, jit_compile=True)(x), {x: ONES})


def scatter():
    """XLA compiles other code for this if op determinism is on."""
    add = tf.function(lambda x, i: tf.math.unsorted_segment_sum(x, i, 4), jit_compile=True)
    add(tf.constant(ONES), tf.constant(np.arange(32) % 4)).numpy()


def large_constants():
    weights = np.random.default_rng(0).random((4000, 4000), np.float32)
    frozen = tf.function(lambda x: x @ weights, jit_compile=True)
    for rows in (8, 16, 24):
        frozen(np.ones((rows, 4000), np.float32)).numpy()


def show_room_taken():
    in_memory = tf.io.gfile.glob("ram://ram://tf-blackwell/executables/*")
    print("in memory", len(in_memory), "in /tmp", len([*Path("/tmp").glob("tf-blackwell*")]))


def tensor():
    tf.constant(ONES)


def ask_determinism():
    from tensorflow.python.framework import config

    print("determinism", config.is_op_determinism_enabled())


def deterministic():
    tf.config.experimental.enable_op_determinism()


def no_tf32():
    tf.config.experimental.enable_tensor_float_32_execution(False)


def toggle_tf32():
    before = len([*Path("/proc/self/fd").iterdir()])
    for count in range(1500):
        tf.config.experimental.enable_tensor_float_32_execution(count % 2 == 1)
    print("new descriptors", len([*Path("/proc/self/fd").iterdir()]) - before)


def work_with_sleep_mocked():
    with mock.patch("time.sleep") as sleep:
        work()
    print("sleeps", sleep.call_count, "threads", threading.active_count())


def grow():
    for gpu in tf.config.list_physical_devices("GPU"):
        tf.config.experimental.set_memory_growth(gpu, True)


def interrupted_listing():
    """Ctrl-C arrives once, while the libraries are being loaded."""
    pending = [signal.SIGINT]

    def interrupt(event, arguments):
        if event == "ctypes.dlopen" and "cusparse" in str(arguments[0]) and pending:
            signal.raise_signal(pending.pop())

    sys.addaudithook(interrupt)
    try:
        tf.config.list_physical_devices()
    except KeyboardInterrupt:
        print("interrupted")


def close_stderr():
    sys.stderr.close()
    os.close(2)


def stack_booleans():
    print(tf.stack([tf.constant(count % 3 == 0) for count in range(20)]).numpy().nonzero()[0])


def fork():
    """The child goes on, and the parent waits for it."""
    if os.fork():
        sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))


def show_child():
    print("a child has", subprocess.getoutput("env | grep -E 'XLA_FLAGS|CUDA_CACHE' | sort"))


def show_compiled():
    print("compiled", tf._startup.caches.compiled["executables"])


def killed():
    os.kill(os.getpid(), signal.SIGKILL)


for step in sys.argv[1:]:
    if "=" in step:
        name, _, value = step.partition("=")
        os.environ[name] = value
    else:
        globals()[step]()
