"""A tiny convolutional network with random weights, saved in the ways that people export them."""

import sys

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

node = helper.make_node


def weights_of(seed=0, planes=3):
    random = np.random.default_rng(seed)
    shapes = {"first": (16, planes, 4, 4), "second": (24, 16, 2, 2), "mixing": (24, 24)}
    return {name: random.normal(0, 0.3, shape).astype(np.float32) for name, shape in shapes.items()}


def tiny_network(
    outputs=("early", "middle", "late", "pooled"), *, shape=("n", 3, "h", "w"), seed=0
):
    """`early` and `middle` are maps of 16 values every 4 px, and `late` of 24 every 8 px.

    `late_last` has its channels last, and `tokens` is a class token and `late`'s mixed cells.
    """
    is_last = shape[3] == 3
    weights = weights_of(seed, 1 if shape[1] == 1 else 3)
    weights |= {"rows": np.array([0, -1, 24]), "row": np.array([0, 1, 24])}
    nodes = [
        node("Transpose", ["image"], ["planes"], perm=[0, 3, 1, 2] if is_last else [0, 1, 2, 3]),
        node("Conv", ["planes", "first"], ["early"], strides=[4, 4]),
        node("Relu", ["early"], ["middle"]),
        node("Conv", ["middle", "second"], ["late"], strides=[2, 2]),
        node("GlobalMaxPool", ["late"], ["peaks"]),
        node("Flatten", ["peaks"], ["pooled"]),
    ]
    if {"late_last", "tokens"} & set(outputs):
        nodes += [
            node("Transpose", ["late"], ["late_last"], perm=[0, 2, 3, 1]),
            node("Reshape", ["late_last", "rows"], ["cells"]),
            node("Transpose", ["mixing"], ["turned"]),  # a weight behind another node
            node("MatMul", ["cells", "turned"], ["mixed"]),
            node("Reshape", ["pooled", "row"], ["token"]),
            node("Concat", ["token", "mixed"], ["tokens"], axis=1),
        ]
    graph = helper.make_graph(
        nodes,
        "tiny",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        [numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


if __name__ == "__main__":
    onnx.save(tiny_network(["tokens"]), sys.argv[1])
