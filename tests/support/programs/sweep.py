"""Runs a few hundred pairs of an op and a dtype eagerly on the GPU, and prints how many ran."""

import json

import numpy as np
import tensorflow as tf

REAL = ("float16", "bfloat16", "float32", "float64")
WHOLE = ("int8", "uint8", "int16", "int64")
COMPLEX = ("complex64", "complex128")
INDICES = np.array([0, 1, 1, 3])


def ops(names, call, dtypes):
    return [(name, getattr(tf.raw_ops, name), call, dtypes) for name in names.split()]


def images(x):
    return tf.reshape(x, (1, 4, 4, 1))


POOL = {"ksize": [1, 2, 2, 1], "strides": [1, 2, 2, 1], "padding": "VALID"}
SWEEP = [
    *ops(
        "Abs Neg Sign Square Exp Log Log1p Sqrt Rsqrt Sin Cos Tanh Sigmoid Erf Floor Ceil Round "
        "Reciprocal IsNan IsFinite ZerosLike OnesLike",
        lambda op, x: op(x=x),
        ("float16", "float32", "float64"),
    ),
    *ops("Abs Neg Sign Square Invert ZerosLike", lambda op, x: op(x=x), ("int8", "int64")),
    *ops("Relu Relu6 Elu Selu Softplus Softsign", lambda op, x: op(features=x), REAL),
    *ops("Softmax LogSoftmax", lambda op, x: op(logits=x), REAL),
    *ops("AddV2 Sub Mul RealDiv Equal", lambda op, x: op(x=x, y=x), REAL + WHOLE + COMPLEX),
    *ops(
        "Maximum Minimum Less Greater SquaredDifference Pow FloorMod",
        lambda op, x: op(x=x, y=x[0]),
        ("float16", "float32", "int64"),
    ),
    *(
        (f"Cast to {to}", tf.raw_ops.Cast, lambda op, x, to=to: op(x=x, DstT=to), REAL + WHOLE)
        for to in ("bool", "int32", "float16", "float32", "complex64")
    ),
    *ops("Sum Mean Max Min Prod", lambda op, x: op(input=x, axis=1), (*REAL, "int64")),
    *ops("ArgMax ArgMin", lambda op, x: op(input=x, dimension=1), REAL),
    *ops("Cumsum Cumprod", lambda op, x: op(x=x, axis=1), REAL),
    *ops("Transpose", lambda op, x: op(x=x, perm=[1, 0]), REAL + WHOLE + COMPLEX),
    *ops("GatherV2", lambda op, x: op(params=x, indices=INDICES, axis=0), REAL + COMPLEX),
    *ops("ConcatV2", lambda op, x: op(values=[x, x], axis=1), REAL + COMPLEX),
    *ops("Pad", lambda op, x: op(input=x, paddings=[[1, 1], [2, 0]]), REAL),
    *ops("Tile", lambda op, x: op(input=x, multiples=[2, 3]), REAL),
    *ops("ReverseV2", lambda op, x: op(tensor=x, axis=[1]), REAL),
    *ops("TopKV2", lambda op, x: op(input=x, k=2), REAL),
    *ops("BiasAdd", lambda op, x: op(value=x, bias=x[0]), REAL),
    *ops("SelectV2", lambda op, x: op(condition=np.eye(4, dtype=bool), t=x, e=x), REAL),
    *ops("MatMul", lambda op, x: op(a=x, b=x), REAL + COMPLEX),
    *ops("MaxPool", lambda op, x: op(input=images(x), **POOL), ("float16", "float32")),
    *ops("ResizeBilinear", lambda op, x: op(images=images(x), size=[8, 8]), REAL),
    *ops("RandomUniform TruncatedNormal", lambda op, x: op(shape=[9], dtype=x.dtype), REAL),
    *ops(
        "UnsortedSegmentSum",
        lambda op, x: op(data=x, segment_ids=INDICES, num_segments=4),
        ("float16", "float32"),
    ),
]

tf.config.set_soft_device_placement(False)
ran, without_kernel = 0, []
for name, op, call, dtypes in SWEEP:
    for dtype in dtypes:
        try:
            with tf.device("/GPU:0"):
                call(op, tf.constant(np.ones((4, 4), tf.as_dtype(dtype).as_numpy_dtype)))
            ran += 1
        except (tf.errors.NotFoundError, tf.errors.InvalidArgumentError) as error:
            if "Could not satisfy" not in error.message and "Could not find" not in error.message:
                raise
            without_kernel.append(f"{name} {dtype}")
print(json.dumps({"ran": ran, "without_kernel": without_kernel}))
