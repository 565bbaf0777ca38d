"""Has TensorFlow launch the three kernels that the GPU proof launches, for the same length."""

import sys

import numpy as np
import tensorflow as tf

length = int(sys.argv[1])
# All are kept, so that no two share an address.
whole, left, right = (tf.constant(np.ones(length, t)) for t in (np.int64, np.float32, np.float32))
results = tf.cast(whole, tf.float32), left + right, left * right
