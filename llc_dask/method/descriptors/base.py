"""What every kind of descriptor has: a grid of patches at each bin size, stored as bytes."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

import cv2
import numpy as np
from pydantic import BeforeValidator, Field

from ...decoding.pictures import Decoding
from ...kernels.describing.positions import with_positions
from ...kernels.describing.sift import BYTE_SCALE
from ...kernels.describing.symmetry import FLIP, MIRROR, TRANSPOSE, Poses, to_standard_pose
from ...options import Section, as_list

Sizes = Annotated[
    tuple[Annotated[int, Field(ge=1, le=64)], ...], BeforeValidator(as_list), Field(min_length=1)
]
_SYMMETRIES = {"mirror": MIRROR, "turns": MIRROR + FLIP + TRANSPOSE}
Packed = tuple[dict[str, Any], dict[str, np.ndarray]]  # facts that JSON can carry, and arrays


class Grid(NamedTuple):
    """The patches of one bin size."""

    values: np.ndarray  # uint8 (strong patches, d)
    centres: np.ndarray  # float32 (..., 2) of all patches, as x and y
    strong: np.ndarray  # bool (...)


@dataclass(frozen=True)
class Descriptors:
    """One image's patches. Weak ones all count as the zero vector, so only their centres are kept.

    Attributes
    ----------
    values : (n, d) of the strong patches, as stored. If `descriptor.position` is set, x and y
        are two further columns.
    centres : float32 (n + weak, 2) as x and y, the strong patches first.
    size : the image's height and width.
    summary : float32 (s,), a network's own vector for the whole image. Other kinds have none.
    """

    values: np.ndarray
    centres: np.ndarray
    size: tuple[int, int]
    summary: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32))


class Descriptor(Section):
    """The `descriptor.*` settings, and what they do. A kind needs only its shape and `grid`."""

    BINS_ACROSS: ClassVar[int]
    VALUES_PER_BIN: ClassVar[int]
    IN_COLOUR: ClassVar[bool] = False
    VERSION: ClassVar[int] = 1  # raise it when the output changes, so that caches are made anew

    kind: str
    longest_side: int = Field(300, ge=16, le=2000)
    read_side: int = Field(0, ge=0, le=2000)
    enlarge: float = Field(1.0, ge=1, le=16)
    step: int = Field(4, ge=1, le=256)
    bins: Sizes = (4,)
    padding: int = Field(8, ge=0, le=256)
    smooth: bool = True
    min_contrast: float = Field(0.02, ge=0, lt=1)
    root: bool = False
    position: float = Field(0.0, ge=0, le=100)
    ignore: Literal["none", "mirror", "turns"] = "none"
    keep_pixels: bool = False

    @abstractmethod
    def grid(self, pixels: np.ndarray, bin_px: int) -> Grid:
        """Describe uint8 `pixels`, (height, width) or with `IN_COLOUR` (height, width, 3)."""

    def grids(self, pixels: np.ndarray) -> list[Grid]:
        """Of all bin sizes. A kind may share work among them."""
        return [self.grid(pixels, bin_px) for bin_px in self.bins]

    def prepared(self) -> Self:
        """Ready to describe with. It is called on the client, when a user's settings are read."""
        return self

    def appearance(self, values: np.ndarray) -> np.ndarray:
        """Stored `values` (n, d), without their positions, as float32 of about unit length."""
        floats = values.astype(np.float32)
        floats *= np.float32(BYTE_SCALE)
        return floats

    @property
    def gains(self) -> np.ndarray | None:
        """(d,), if `appearance` only multiplies the bytes by them; whitening is then faster."""
        return None

    @property
    def poses(self) -> Poses | None:
        """How mirroring and turning a patch permute its values, if this kind can ignore them."""
        return None

    @property
    def dimension(self) -> int:
        """Of a patch's appearance."""
        return self.BINS_ACROSS**2 * self.VALUES_PER_BIN

    @property
    def decoding(self) -> Decoding:
        return Decoding(self.longest_side, self.IN_COLOUR, read_side=self.read_side)

    @property
    def most_bytes(self) -> int:
        """Of one image's descriptors."""
        patches = ((self.longest_side + 2 * self.padding) // self.step + 1) ** 2 * len(self.bins)
        return patches * self.dimension

    @property
    def stored_settings(self) -> dict[str, Any]:
        """All that decides `pack`. The root and the weight of position are applied on reading."""
        settings = self.model_dump(exclude={"root"})
        return settings | {"position": bool(self.position), "version": self.VERSION}

    def describe(self, pixels: np.ndarray | Descriptors) -> Descriptors:
        """The patches of all bin sizes, from `pixels` that were read as `decoding` says."""
        if isinstance(pixels, Descriptors):  # they were stored, or the user made them
            return pixels
        pixels = self.enlarged(pixels)
        return self.joined(self.grids(pixels), pixels.shape[:2])

    def enlarged(self, pixels: np.ndarray) -> np.ndarray:
        """A small image has few patches, and coarse ones, unless it is brought towards size."""
        height, width = pixels.shape[:2]
        if (factor := min(self.longest_side / max(height, width), self.enlarge)) <= 1:
            return pixels
        size = round(width * factor), round(height * factor)
        return cv2.resize(pixels, size, interpolation=cv2.INTER_CUBIC)

    def pack(self, pixels: np.ndarray) -> Packed:
        """What the cache keeps of an image, for `unpack` to give the same as `describe`."""
        if self.keep_pixels:
            return {"shape": pixels.shape}, {"pixels": pixels.ravel()}
        described = self.describe(pixels)
        arrays = {"descriptors": described.values, "positions": described.centres}
        summary = {"summary": described.summary} if len(described.summary) else {}
        return {"size": described.size}, arrays | summary

    def unpack(self, facts: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Descriptors:
        if self.keep_pixels:
            return self.describe(arrays["pixels"].reshape(facts["shape"]))
        stored = Descriptors(arrays["descriptors"], arrays["positions"], tuple(facts["size"]))
        return replace(stored, summary=arrays.get("summary", stored.summary))

    def stored_bytes(self, pixels: np.ndarray) -> int:
        return sum(array.nbytes for array in self.pack(pixels)[1].values())

    def patch_side(self, bin_px: int) -> int:
        return self.BINS_ACROSS * bin_px

    def patch_sides(self, pixels: np.ndarray) -> np.ndarray:
        """The side in pixels of each patch of `describe`, in the order of its centres."""
        grids = self.grids(self.enlarged(pixels))
        sides = [self.patch_side(bin_px) for bin_px in self.bins]
        strong = [len(grid.values) for grid in grids]
        weak = [0 if self.position else grid.strong.size - len(grid.values) for grid in grids]
        return np.repeat(sides + sides, strong + weak)

    def joined(self, grids: Sequence[Grid], size: Sequence[int]) -> Descriptors:
        values = np.concatenate([one.values for one in grids]) if grids[1:] else grids[0].values
        centres = np.concatenate([grid.centres.reshape(-1, 2) for grid in grids])
        strong = np.concatenate([grid.strong.ravel() for grid in grids])
        kept = centres.compress(strong, axis=0)
        if self.position:
            # Weak patches would no longer share one code, so they are dropped.
            values = with_positions(values, kept, *size)
        else:
            kept = np.concatenate([kept, centres.compress(~strong, axis=0)])
        if self.ignore != "none" and self.poses:
            to_standard_pose(values, *self.poses, _SYMMETRIES[self.ignore])
        return Descriptors(values, kept, (size[0], size[1]))
