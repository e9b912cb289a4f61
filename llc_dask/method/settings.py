"""Every choice of the method, typed and checked. docs/settings.md explains them."""

import math
import re
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

MAX_FEATURES = 4_000_000  # of one image; one class's weights alone are then 16 MB


def as_list(value: Any) -> Any:
    """Accept `4`, `4,8`, `[4, 8]` and `4+8` as people type lists."""
    if isinstance(value, str):
        value = re.sub(r"(?<=.)\[\s*(\d+)\s*,\s*(\d+)\s*\](?=.*\])", r"\1x\2", value)  # [1, [3, 1]]
        return [item for item in re.split(r"""[\s,+\[\]()"']+""", value) if item]
    return [value] if isinstance(value, int) else value


def _none_if_said(value: Any) -> Any:
    return None if value in ("none", "all") else value


def _as_level(value: Any) -> Any:
    """`4` is 4 × 4 cells, and `3x1` is three rows of one."""
    if isinstance(value, str):
        sides = re.split("[xX×]", value)
        return sides * 2 if len(sides) == 1 else sides
    return (value, value) if isinstance(value, int) else value


Positive = Annotated[float, Field(gt=0)]
Side = Annotated[int, Field(ge=1, le=32)]
Levels = Annotated[
    tuple[Annotated[tuple[Side, Side], BeforeValidator(_as_level)], ...],
    BeforeValidator(as_list),
    Field(min_length=1),
]
Sizes = Annotated[
    tuple[Annotated[int, Field(ge=1, le=64)], ...], BeforeValidator(as_list), Field(min_length=1)
]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Descriptor(Section):
    kind: Literal["sift", "cvpr2010", "groups", "colour", "tint"] = "sift"
    longest_side: int = Field(300, ge=16, le=2000)
    step: int = Field(4, ge=1, le=256)
    bins: Sizes = (4,)
    padding: int = Field(8, ge=0, le=256)
    smooth: bool = True
    min_contrast: float = Field(0.02, ge=0, lt=1)
    root: bool = False
    position: float = Field(0.0, ge=0, le=100)

    @property
    def dimension(self) -> int:
        """Of a patch's appearance."""
        return {"groups": 512, "colour": 108, "tint": 12}.get(self.kind, 128)

    @property
    def colour(self) -> bool:
        return self.kind in ("colour", "tint")

    def patch_px(self, bin_px: int) -> int:
        return bin_px * {"groups": 6, "colour": 6, "tint": 2}.get(self.kind, 4)

    @property
    def most_bytes(self) -> int:
        """Of one image's descriptors."""
        patches = ((self.longest_side + 2 * self.padding) // self.step + 1) ** 2 * len(self.bins)
        return patches * self.dimension


class Whitening(Section):
    enabled: bool = False
    components: Annotated[int | None, BeforeValidator(_none_if_said)] = Field(None, ge=1)
    strength: float = Field(1.0, ge=0, le=1)
    unit_length: bool = False

    def __setstate__(self, state: dict[Any, Any]) -> None:
        """An estimator may have been pickled without `unit_length`."""
        super().__setstate__(state)
        self.__dict__.setdefault("unit_length", False)


class CodebookSettings(Section):
    words: int = Field(1024, ge=2, le=65536)
    sample: int = Field(200_000, ge=2, le=2_000_000)
    restarts: int = Field(3, ge=1, le=100)
    passes: int = Field(2, ge=1, le=300)


class Coding(Section):
    method: Literal["llc", "llc-exact", "vq", "sparse"] = "llc"
    neighbours: int = Field(5, ge=1, le=128)
    beta: float = Field(0.03, ge=1e-6)
    locality: Positive = 1e4
    sigma: Positive = 0.1
    sparsity: Positive = 0.3


class Pooling(Section):
    method: Literal["max", "mean", "residual"] = "max"
    levels: Levels = ((1, 1), (2, 2), (4, 4))
    sqrt: bool = False
    standardise: bool = False

    @property
    def cells(self) -> int:
        return sum(rows * columns for rows, columns in self.levels)


class Channel(Section):
    """One way of turning an image into a vector."""

    descriptor: Descriptor = Descriptor()
    whitening: Whitening = Whitening()
    codebook: CodebookSettings = CodebookSettings()
    coding: Coding = Coding()
    pooling: Pooling = Pooling()
    weight: Positive = 1.0

    @property
    def word_width(self) -> int:
        """The dimension of the space of the words."""
        appearance = self.whitening.components or self.descriptor.dimension
        return appearance + 2 * bool(self.descriptor.position)

    def feature_count(self, words: int | None = None) -> int:
        """The length of the pooled vector, with a codebook of that many `words`."""
        each = self.word_width if self.pooling.method == "residual" else 1
        return self.pooling.cells * (words or self.codebook.words) * each

    @model_validator(mode="before")
    @classmethod
    def _count_hard_assignments(cls, given: Any) -> Any:
        """Hard assignment is at its best as the root of counts, so that is its default."""
        if isinstance(given, dict) and isinstance(coding := given.get("coding"), dict):
            pooling = given.get("pooling", {})
            counts = isinstance(pooling, dict) and pooling.get("method") != "residual"
            if coding.get("method") == "vq" and counts:
                return given | {"pooling": {"method": "mean", "sqrt": True} | pooling}
        return given

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        words, dimension = self.codebook.words, self.descriptor.dimension
        if self.coding.method == "llc" and self.coding.neighbours > words:
            raise ValueError(f"coding.neighbours cannot exceed codebook.words ({words})")
        if self.codebook.sample < words:
            raise ValueError(f"codebook.sample cannot be less than codebook.words ({words})")
        if self.whitening.components and not self.whitening.enabled:
            raise ValueError("whitening.components needs whitening.enabled=true")
        if (self.whitening.components or 0) > dimension:
            raise ValueError(f"whitening.components cannot exceed the descriptor's {dimension}")
        if self.feature_count() > MAX_FEATURES:
            raise ValueError(
                f"codebook.words and pooling.levels give over {MAX_FEATURES:,} features"
            )
        if self.descriptor.colour and self.descriptor.root:
            raise ValueError("descriptor.root is for SIFT, not for colour")
        if not self.descriptor.colour and min(self.descriptor.bins) < 2:
            raise ValueError("descriptor.bins must be at least 2 for SIFT")
        if self.descriptor.most_bytes > 2**27:
            raise ValueError(
                "one image could have over 128 MB of descriptors; raise descriptor.step or lower "
                "descriptor.longest_side"
            )
        return self


class Svm(Section):
    c: Annotated[float, Field(ge=1e-6, le=1e6)] | Literal["auto"] = 10.0
    class_weights: Literal["equal", "none"] = "equal"


class Augment(Section):
    classes: Literal["none", "small", "all"] = "none"
    mirror: bool = True
    degrees: float = Field(8.0, ge=0, le=45)


class Cache(Section):
    descriptors: Literal["store", "recompute"] = "store"


class Settings(Section):
    channels: dict[str, Channel] = Field({"sift": Channel()}, min_length=1)
    svm: Svm = Svm()
    augment: Augment = Augment()
    cache: Cache = Cache()

    @property
    def channel_lengths(self) -> list[float]:
        """The length of each channel's part of a feature vector of length 1."""
        weights = [channel.weight for channel in self.channels.values()]
        return [weight / math.hypot(*weights) for weight in weights]

    @property
    def feature_count(self) -> int:
        return sum(channel.feature_count() for channel in self.channels.values())
