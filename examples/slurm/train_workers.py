"""Train a small model on every task of a Slurm job, with MultiWorkerMirroredStrategy.

WORKERS has the address of each task, as two_nodes.sh sets it.
"""

import json
import os
from typing import Any

import keras
import numpy as np
import tensorflow as tf

BATCH_FOR_EACH_REPLICA, STEPS = 64, 50


def main() -> None:
    workers, index = os.environ["WORKERS"].split(","), int(os.environ["SLURM_PROCID"])
    cluster = {"cluster": {"worker": workers}, "task": {"type": "worker", "index": index}}
    os.environ["TF_CONFIG"] = json.dumps(cluster)
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    with strategy.scope():
        hidden = keras.layers.Dense(64, "relu")
        model = keras.Sequential([keras.Input([16]), hidden, keras.layers.Dense(1)])
        optimizer = keras.optimizers.SGD(0.05)

    def batches(context: Any) -> Any:
        inputs = np.random.default_rng(context.input_pipeline_id).normal(size=(4096, 16))
        pairs = (inputs.astype("float32"), inputs.mean(axis=1, keepdims=True).astype("float32"))
        return tf.data.Dataset.from_tensor_slices(pairs).repeat().batch(BATCH_FOR_EACH_REPLICA)

    # Keras 3's `fit` does not support this strategy, so the loop is written out.
    def replica_step(inputs: Any, targets: Any) -> Any:
        with tf.GradientTape() as tape:
            loss = tf.nn.compute_average_loss(tf.square(model(inputs) - targets)[:, 0])
        weights = model.trainable_weights
        optimizer.apply(tape.gradient(loss, weights), weights)
        return loss

    step = tf.function(
        lambda batch: strategy.reduce("sum", strategy.run(replica_step, batch), None)
    )
    data = iter(strategy.distribute_datasets_from_function(batches))
    losses = [float(step(next(data))) for _ in range(STEPS)]
    print(
        f"worker {index}, {strategy.num_replicas_in_sync} replicas, "
        f"on {strategy.extended.worker_devices[0]}: loss {losses[0]:.4f} to {losses[-1]:.4f}"
    )


if __name__ == "__main__":
    main()
