"""The ONNX graphs that this process holds, each under its SHA-256.

Settings name a graph by that digest, so they stay small enough to travel with every task. The graph
itself comes once: from a conversion, a model file, a pickled estimator or the cluster's client.
"""

import hashlib
from collections import Counter
from collections.abc import Iterator
from typing import Any

from ..errors import UserError
from .libraries import library

_graphs: dict[str, bytes] = {}
_holders = Counter[str]()


def hold(graph: bytes) -> str:
    """Keep the graph until it is released as often as it was held. Returns its digest."""
    _graphs.setdefault(digest := hashlib.sha256(graph).hexdigest(), graph)
    _holders[digest] += 1
    return digest


def release(digest: str) -> None:
    _holders[digest] -= 1
    if not _holders[digest]:
        del _graphs[digest]


def graph_of(digest: str) -> bytes:
    if digest not in _graphs:
        raise UserError(
            "This process does not have the pretrained network. Load the model file here, or "
            "compute on the cluster that described the images."
        )
    return _graphs[digest]


def check_self_contained(graph: bytes) -> None:
    """A graph may come from a stranger's model file, and ONNX lets it name other files to read."""
    onnx = library("onnx")
    for part in parts_of(onnx.load_model_from_string(graph)):
        if isinstance(part, onnx.TensorProto) and part.data_location == part.EXTERNAL:
            raise ValueError("its network refers to another file")
        if isinstance(part, onnx.NodeProto) and part.op_type in ("EPContext", "Snpe"):
            raise ValueError("its network holds compiled code")


def parts_of(message: Any) -> Iterator[Any]:
    """A protobuf message, and all that are nested in it."""
    yield message
    for field, value in message.ListFields():
        if field.message_type:
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from parts_of(part)
