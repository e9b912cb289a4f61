"""A pretrained network's feature map is a dense descriptor too: each of its cells is a patch."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

import numpy as np
from PIL import Image
from pydantic import BeforeValidator, Field, PositiveFloat

from ...decoding.pictures import Decoding
from ...errors import UserError
from ...kernels.patches import grid_centres
from ...networks.runner import Input, Runner, runner_of
from ...options import as_list, as_number
from .base import Descriptor, Descriptors, Grid

RESNET, DINO = "timm/resnet18.a1_in1k", "timm/vit_small_patch14_dinov2.lvd142m"
_SAFE_IN_8_BITS = {DINO}  # docs/networks.md has the measurement
_ZERO = 128  # the byte that stands for 0


def _as_layers(value: Any) -> Any:
    layers = as_list(value)
    return [*map(as_number, layers)] if isinstance(layers, Sequence) else layers


def _as_planes(value: Any) -> Any:
    """One number is for red, green and blue alike."""
    values = [value] if isinstance(value, float) else as_list(value)
    return values * 3 if isinstance(values, list) and len(values) == 1 else values


Layers = Annotated[tuple[int | str, ...], BeforeValidator(_as_layers), Field(min_length=1)]
Means = Annotated[tuple[float, float, float], BeforeValidator(_as_planes)]
Deviations = Annotated[
    tuple[PositiveFloat, PositiveFloat, PositiveFloat], BeforeValidator(_as_planes)
]


class Network(Descriptor):
    """The image is squeezed to a square. A patch is its cell in each layer, each of unit length."""

    IN_COLOUR = True

    network: Annotated[str, BeforeValidator(str)] = Field(RESNET, min_length=1)
    layers: Layers = (-1,)
    side: int = Field(224, ge=16, le=2000)
    mean: Means = (0.485, 0.456, 0.406)  # ImageNet's
    deviation: Deviations = (0.229, 0.224, 0.225)
    bits: Annotated[Literal["auto", 8, 32], BeforeValidator(as_number)] = "auto"
    # `prepared` finds these.
    digest: str = ""
    patches: int = Field(1, ge=1)
    width: int = Field(1, ge=1)
    summary_width: int = Field(0, ge=0)

    def prepared(self) -> Self:
        from ...networks.conversion import convert  # late: a saved model needs no conversion

        bits = (8 if self.network in _SAFE_IN_8_BITS else 32) if self.bits == "auto" else self.bits
        return self.model_copy(update=convert(self.network, self.layers, self._input, bits))

    @property
    def runner(self) -> Runner:
        return runner_of(self.digest, self._input)

    def describe(self, pixels: np.ndarray | Descriptors) -> Descriptors:
        if isinstance(pixels, Descriptors):
            return pixels
        pixels = self.enlarged(pixels)
        # The mirror image's patches are mirrored back, so that they lie where they came from.
        views = [self._seen(pixels, across) for across in (1, -1)[: self._views]]
        grids, summaries = zip(*views, strict=True)
        return replace(self.joined(grids, pixels.shape[:2]), summary=np.mean(summaries, axis=0))

    def _seen(self, pixels: np.ndarray, across: int) -> tuple[Grid, np.ndarray]:
        layers, summary = self.runner(pixels[:, ::across])
        rows, columns = max(layer.shape[:2] for layer in layers)
        # A coarser layer's cell is repeated for each of the finer ones that it covers.
        cells = np.dstack([_repeated(_unit(layer), rows, columns) for layer in layers])
        values = cells[:, ::across].reshape(rows * columns, -1)
        if (*values.shape, len(summary)) != (self.patches, self.width, self.summary_width):
            raise UserError("The model is damaged: its network does not fit its settings.")
        if not (np.isfinite(values).all() and np.isfinite(summary).all()):
            raise UserError(f"The network {self.network} gives values that are not numbers.")
        # Only a patch's direction counts, so its largest value can fill the byte.
        values = values * (127 / np.abs(values).max(axis=1, keepdims=True).clip(1e-12))
        cell = np.array([self.side / columns, self.side / rows], np.float32)
        centres = grid_centres(rows, columns, 0.5, 0.5, 1.0) * cell - 0.5
        stored = np.rint(values + _ZERO).astype(np.uint8)
        return Grid(stored, centres, np.ones((rows, columns), bool)), _unit(summary)

    def grid(self, pixels: np.ndarray, bin_px: int) -> Grid:
        return self._seen(pixels, 1)[0]

    def enlarged(self, pixels: np.ndarray) -> np.ndarray:
        square = Image.fromarray(pixels).resize((self.side, self.side), Image.Resampling.BICUBIC)
        return np.asarray(square)

    def appearance(self, values: np.ndarray) -> np.ndarray:
        return _unit(values - np.float32(_ZERO))

    def patch_side(self, bin_px: int) -> int:
        """A cell and its neighbours. The network sees further, but these count most."""
        return min(round(3 * self.side / self.patches**0.5), self.side)

    def patch_sides(self, pixels: np.ndarray) -> np.ndarray:
        return np.full(self._views * self.patches, self.patch_side(0))

    def stored_bytes(self, pixels: np.ndarray) -> int:
        return self.most_bytes  # every image has as many, so the network need not run

    @property
    def dimension(self) -> int:
        return self.width

    @property
    def decoding(self) -> Decoding:
        """Large enough for a photograph's shorter side to fill the square too."""
        return super().decoding._replace(longest_side=max(self.longest_side, 3 * self.side // 2))

    @property
    def most_bytes(self) -> int:
        return self._views * self.patches * self.width

    @property
    def _views(self) -> int:
        return 2 if self.ignore == "mirror" else 1

    @property
    def _input(self) -> Input:
        return Input(self.side, self.mean, self.deviation)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12)


def _repeated(grid: np.ndarray, rows: int, columns: int) -> np.ndarray:
    down, across = (np.arange(n) * grid.shape[axis] // n for axis, n in enumerate((rows, columns)))
    return grid[down[:, None], across]
