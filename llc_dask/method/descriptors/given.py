"""Descriptors that the user made, and gives to `LLCEncoder` as `Patches`."""

import numpy as np
from pydantic import Field

from ...errors import UserError
from .base import Descriptor, Grid


class Given(Descriptor):
    width: int = Field(128, ge=1)
    scale: float = Field(1.0, gt=0)  # brings them to about unit length

    @property
    def dimension(self) -> int:
        return self.width

    @property
    def most_bytes(self) -> int:
        return 1  # they are never stored

    def grid(self, pixels: np.ndarray, bin_px: int) -> Grid:
        raise UserError(
            "These settings are for your own descriptors, not for images. "
            "Give LLCEncoder their Patches."
        )

    def appearance(self, values: np.ndarray) -> np.ndarray:
        return np.multiply(values, self.scale, dtype=np.float32)
