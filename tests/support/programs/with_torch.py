"""Takes the named steps in order, and then prints which cuDNN each framework has."""

import sys


def tensorflow():
    import tensorflow  # noqa: F401


def convolve():
    import tensorflow as tf

    print(
        "convolved on",
        tf.nn.conv2d(tf.ones((1, 4, 4, 1)), tf.ones((2, 2, 1, 1)), 1, "SAME").device[-5:],
    )


def hide_gpus():
    import tensorflow as tf

    tf.config.set_visible_devices([], "GPU")


def torch():
    import torch

    # This imports Triton, and the next call raises if cuDNN is older than torch needs.
    torch.optim.Adam([torch.nn.Parameter(torch.ones(1))])
    print("torch has", torch.backends.cudnn.version())


for step in sys.argv[1:]:
    globals()[step]()
