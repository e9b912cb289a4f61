"""Running a graph on one image, and reading its outputs as grids of patches.

Images go through one at a time. The scales of 8-bit products follow all that is in a batch, so in
a larger one an image's features would depend on its companions.
"""

import math
import os
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from ..errors import UserError
from .graphs import check_self_contained, graph_of
from .libraries import library

PROVIDER = "LLC_DASK_PROVIDER"
_CPU = "CPUExecutionProvider"
_INPUT_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16}


class Input(NamedTuple):
    """How a network wants its image. Pixels from 0 to 1 become (pixel − mean) / deviation."""

    side: int  # unless the graph fixes its size
    mean: Sequence[float]
    deviation: Sequence[float]


@lru_cache(maxsize=4)
def runner_of(digest: str, how: Input) -> "Runner":
    return Runner(graph_of(digest), how)


class Runner:
    """It uses one core, and threads can share it."""

    def __init__(self, graph: bytes, how: Input) -> None:
        check_self_contained(graph)
        self._session, self._how = _session(graph), how
        wanted = [(one.type, len(one.shape)) for one in self._session.get_inputs()]
        if len(wanted) != 1 or wanted[0][0] not in _INPUT_TYPES or wanted[0][1] != 4:
            raise ValueError("it must have one input, an image of floats with four axes")
        (self._input,) = self._session.get_inputs()
        _, *shape = (n if isinstance(n, int) and n > 0 else 0 for n in self._input.shape)
        self._planes_last = shape[2] in (1, 3)
        self._is_grey = shape.pop(2 if self._planes_last else 0) == 1
        self.size = shape[0] or how.side, shape[1] or how.side  # height and width

    def outputs(self, pixels: np.ndarray) -> dict[str, np.ndarray]:
        """By name, for uint8 RGB `pixels` (height, width, 3), which are squeezed to `size`."""
        image = Image.fromarray(pixels).resize(self.size[::-1], Image.Resampling.BICUBIC)
        mean, deviation = 255 * np.array([self._how.mean, self._how.deviation], np.float32)
        values = (np.asarray(image) - mean) / deviation
        values = values.mean(axis=2, keepdims=True) if self._is_grey else values
        values = values if self._planes_last else values.transpose(2, 0, 1)
        feed = {self._input.name: np.array([values], _INPUT_TYPES[self._input.type])}
        names = [one.name for one in self._session.get_outputs()]
        found = zip(names, self._session.run(names, feed), strict=True)
        return {name: one[0].astype(np.float32) for name, one in found if _is_of_one_image(one)}

    def grid(self, output: np.ndarray) -> np.ndarray | None:
        """A feature map or a transformer's tokens as (rows, columns, d). None if it is neither."""
        aspect = self.size[0] / self.size[1]
        if output.ndim == 2:  # any class token and registers come before the patches
            rows, columns = (int(math.sqrt(len(output) * ratio)) for ratio in (aspect, 1 / aspect))
            output = output[len(output) - rows * columns :].reshape(rows, columns, output.shape[1])
        elif output.ndim == 3:  # the axes that have the image's shape are the grid
            layouts = [output.transpose(1, 2, 0), output][:: -1 if self._planes_last else 1]
            output = min(layouts, key=lambda one: abs(math.log(len(one) / one.shape[1] / aspect)))
        return output if output.ndim == 3 and min(output.shape[:2]) > 1 else None

    def __call__(self, pixels: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
        """Each layer's grid, and the network's summary (d,) of the whole image.

        That is the graph's pooled output; or else the last layer's class token, or its mean.
        """
        outputs = [(one, self.grid(one)) for one in self.outputs(pixels).values()]
        layers = [(one, grid) for one, grid in outputs if grid is not None]
        last, its_grid = layers[-1]
        summaries = [one.ravel() for one, grid in outputs if grid is None]
        summaries.append(last[0] if last.size > its_grid.size else its_grid.mean(axis=(0, 1)))
        return [grid for _, grid in layers], summaries[0]


def _is_of_one_image(output: Any) -> bool:
    is_floats = isinstance(output, np.ndarray) and output.dtype.kind == "f"
    return is_floats and output.shape[:1] == (1,) and output.size > 1


def _session(graph: bytes) -> Any:
    runtime, provider = library("onnxruntime"), os.environ.get(PROVIDER) or _CPU
    if provider not in (installed := runtime.get_available_providers()):
        raise UserError(f"{PROVIDER} is {provider}, but only {', '.join(installed)} are installed.")
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4  # errors are raised anyway
    options.add_session_config_entry("session.load_model_format", "ONNX")  # as it was checked
    session = runtime.InferenceSession(graph, options, [provider], enable_fallback=False)
    if provider not in session.get_providers():
        raise UserError(f"{PROVIDER} is {provider}, which could not start. Check its libraries.")
    return session
