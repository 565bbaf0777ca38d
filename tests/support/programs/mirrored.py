"""Takes a step with MirroredStrategy's defaults."""

import keras
import tensorflow as tf

strategy = tf.distribute.MirroredStrategy()
with strategy.scope():
    model = keras.Sequential([keras.Input((16,)), keras.layers.Dense(4)])
    optimizer = keras.optimizers.SGD()
    optimizer.build(model.trainable_weights)


# Not `fit`, which has the GPUs compute whether any data is left.
def step():
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(model(tf.ones((8, 16))))
    optimizer.apply(tape.gradient(loss, model.trainable_weights))


tf.function(lambda: strategy.run(step))()
print(strategy.num_replicas_in_sync, "replicas")
