"""Takes the named steps in order. `work` fills each of TensorFlow's three caches, on each GPU."""

import os
import signal
import subprocess
import sys
import time

import tensorflow as tf


def work():
    for gpu in tf.config.list_logical_devices("GPU"):
        with tf.device(gpu.name):
            x = tf.math.sigmoid(tf.ones((32, 32)))
            tf.function(lambda x: tf.tanh(x) @ x, jit_compile=True)(x).numpy()
            print("worked on", tf.config.experimental.get_device_details(_card(gpu))["device_name"])


def _card(gpu):
    return tf.config.get_visible_devices("GPU")[int(gpu.name[-1])]


def random():
    tf.function(lambda: tf.random.uniform((8,)), jit_compile=True)().numpy()


def tensor():
    tf.ones(1)


def deterministic():
    tf.config.experimental.enable_op_determinism()


def no_tf32():
    tf.config.experimental.enable_tensor_float_32_execution(False)


def grow():
    for gpu in tf.config.list_physical_devices("GPU"):
        tf.config.experimental.set_memory_growth(gpu, True)


def fork():
    """The child goes on, and the parent waits for it."""
    if os.fork():
        sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))


def show_child():
    print("a child has", subprocess.getoutput("env | grep -E 'XLA_FLAGS|CUDA_CACHE' | sort"))


def killed():
    time.sleep(3)
    os.kill(os.getpid(), signal.SIGKILL)


for step in sys.argv[1:]:
    if "=" in step:
        name, _, value = step.partition("=")
        os.environ[name] = value
    else:
        globals()[step]()
