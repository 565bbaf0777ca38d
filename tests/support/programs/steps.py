"""Takes the named steps in order, as a program that mixes TensorFlow with other libraries would."""

import ctypes
import sys


def tensorflow():
    import tensorflow  # noqa: F401


def convolve():
    import tensorflow as tf

    result = tf.nn.conv2d(tf.ones((1, 4, 4, 1)), tf.ones((2, 2, 1, 1)), 1, "SAME")
    print("convolved on", tf.DeviceSpec.from_string(result.device).device_type)


def train():
    import keras
    import numpy as np

    layers = keras.layers
    model = keras.Sequential([keras.Input((4, 4, 1)), layers.Conv2D(1, 4), layers.Flatten()])
    model.compile("adam", "mse")
    model.fit(np.ones((2, 4, 4, 1)), np.ones((2, 1)), verbose=0)
    print("trained on", model.weights[0].value.device.split(":")[-2])


def session():
    import tensorflow as tf

    tf.compat.v1.Session(config=tf.compat.v1.ConfigProto()).close()


def hide_gpus():
    import tensorflow as tf

    tf.config.set_visible_devices([], "GPU")


def other_cudnn():
    ctypes.CDLL("/other/nvidia/cudnn/lib/libcudnn.so.9")


def triton():
    import triton  # noqa: F401


def text():
    import tensorflow_text

    print(tensorflow_text.WhitespaceTokenizer().tokenize(["a b"]).to_list())


def torch():
    import torch

    # This imports Triton, and the next call raises if cuDNN is older than torch needs.
    torch.optim.Adam([torch.nn.Parameter(torch.ones(1))])
    print("torch has cuDNN", torch.backends.cudnn.version())


def torch_first():
    import torch  # noqa: F401


def add():
    import tensorflow as tf

    result = tf.constant([1.0]) + 1
    print("added on", tf.DeviceSpec.from_string(result.device).device_type)


def torch_on_cpu():
    import torch

    torch.nn.Conv1d(1, 1, 1)(torch.ones(1, 1, 1))
    print("torch ran")


for step in sys.argv[1:]:
    globals()[step]()
