"""From a network as the user names it to the graph that is run, kept in the user's cache."""

import hashlib
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..cache.blocks import Block, Payload, key_of
from ..datasets.named import download_folder
from ..errors import UserError, first_line
from ..options import as_number
from . import from_timm
from .graphs import hold
from .libraries import library
from .runner import Input, Runner

VERSION = 1
_BLANK = np.zeros((8, 8, 3), np.uint8)
Layers = Sequence[int | str]


def convert(name: str, layers: Layers, how: Input, bits: int) -> dict[str, Any]:
    """Hold the network's graph, and return its `digest` and the shapes of what it gives.

    The `name` is an ONNX file, a timm model's folder, or its name on the hub.
    """
    path = Path(name).expanduser()
    is_onnx = path.is_file() or path.suffix.lower() == ".onnx"

    def make() -> Payload:
        if is_onnx:
            model = _with_outputs(given, layers, how)
        else:
            model = from_timm.export(str(path) if path.is_dir() else name, layers, how)
        graph = (_in_8_bits(model) if bits == 8 else model).SerializeToString()
        grids, summary = (runner := Runner(graph, how))(_BLANK)
        shapes = {
            "side": max(runner.size),
            "patches": max(len(grid) * grid.shape[1] for grid in grids),
            "width": sum(grid.shape[2] for grid in grids),
            "summary_width": len(summary),
        }
        return Payload(shapes, {"graph": np.frombuffer(graph, np.uint8)})

    try:
        if is_onnx:
            given = library("onnx").load(path, format="protobuf")  # and any weights beside it
            contents = [_digest(given.SerializeToString())]
        else:
            files = sorted(path.iterdir()) if path.is_dir() else []
            contents = [_digest(file.read_bytes()) for file in files if file.is_file()]
        key = key_of(VERSION, contents or name, layers, how, bits)
        converted = Block(download_folder(), "networks", key).load(make)
    except UserError:
        raise
    except Exception as error:  # ONNX, its runtime, PyTorch and timm each have their own
        cause = first_line(error).rstrip(".")
        raise UserError(f"Cannot use the network {name}: {cause}.") from None
    return converted.facts | {"digest": hold(converted.arrays["graph"].tobytes())}


def _with_outputs(model: Any, layers: Layers, how: Input) -> Any:
    """A user's graph, whose outputs become the `layers`, and then its first that has no patches.

    Numbers count the outputs that have patches. A classifier has none, and offers its last map.
    """
    declare, graph = library("onnx").helper.make_empty_tensor_value_info, model.graph
    own = [one.name for one in graph.output]

    def expose(names: Sequence[str]) -> None:
        del graph.output[:]
        graph.output.extend(map(declare, dict.fromkeys(names)))

    expose([*(name for node in graph.node for name in node.output if name), *own])
    runner = Runner(model.SerializeToString(), how)
    is_map = {name: runner.grid(one) is not None for name, one in runner.outputs(_BLANK).items()}
    if not (maps := [name for name in is_map if is_map[name]]):
        raise ValueError("it has no layer with patches")
    numbered = [name for name in own if name in maps] or maps[-1:]
    choices = {as_number(name): name for name in maps}  # some exporters name tensors by numbers
    choices |= {n: numbered[n] for n in range(-len(numbered), len(numbered))}
    if wrong := [layer for layer in layers if layer not in choices]:
        raise ValueError(
            f"it has no layer {wrong[0]}. Set descriptor.layers to numbers from 0 to "
            f"{len(numbered) - 1}, or to names of tensors, whose last are {', '.join(maps[-8:])}"
        )
    summary = [name for name in own if is_map.get(name) is False][:1]
    expose([*sorted((choices[layer] for layer in layers), key=maps.index), *summary])
    return model


def _in_8_bits(model: Any) -> Any:
    """Its products with constant matrices. Convolutions stay in float32."""
    onnx, quantization = library("onnx"), library("onnxruntime.quantization")
    with tempfile.TemporaryDirectory(prefix="llc-dask-") as folder:
        onnx.save(model, file := f"{folder}/graph.onnx")
        # A weight that reaches its product through another node would be left in float32.
        quantization.quant_pre_process(file, file, skip_symbolic_shape=True)
        # Weights get 7 bits, since without VNNI the products of full bytes can saturate.
        quantization.quantize_dynamic(file, file, ["MatMul"], per_channel=True, reduce_range=True)
        return onnx.load(file)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
