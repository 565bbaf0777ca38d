"""Trains with MirroredStrategy's defaults, or through NCCL if that is the argument."""

import sys

import keras
import numpy as np
import tensorflow as tf

chosen = tf.distribute.NcclAllReduce() if sys.argv[1:] == ["nccl"] else None
strategy = tf.distribute.MirroredStrategy(cross_device_ops=chosen)
with strategy.scope():
    model = keras.Sequential([keras.Input((16,)), keras.layers.Dense(4)])
    model.compile("sgd", "mse")
model.fit(np.ones((8, 16)), np.ones((8, 4)), verbose=0)
print(strategy.num_replicas_in_sync, "replicas")
