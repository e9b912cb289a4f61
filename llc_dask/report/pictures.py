"""The parts of images that the report shows."""

import base64
import io
from typing import NamedTuple, Self

import numpy as np
from PIL import Image

THUMBNAIL_PX = 160
PATCH_PX = 32


class Word(NamedTuple):
    number: int
    strip: str  # a `jpeg` of its nearest patches, side by side
    patches: int


class Vocabulary(NamedTuple):
    """One channel's words, as a sample of the training images uses them."""

    uses: list[int]  # how many patches each is the nearest to
    shown: list[Word]

    @property
    def effective_words(self) -> float:
        """The perplexity: how many words, if used equally, would be as varied.

        >>> round(Vocabulary([5, 5, 0], []).effective_words)
        2
        """
        shares = np.divide([count for count in self.uses if count], sum(self.uses))
        return float(np.exp(-shares @ np.log(shares)))


class Illustrations(NamedTuple):
    thumbnails: dict[str, str]  # by the image's path
    vocabularies: list[Vocabulary]  # one for each channel
    sampled_images: int

    @classmethod
    def from_json(cls, thumbnails: dict[str, str], vocabularies: list, sampled_images: int) -> Self:
        typed = [Vocabulary(uses, [Word(*one) for one in shown]) for uses, shown in vocabularies]
        return cls(thumbnails, typed, sampled_images)


def jpeg(pixels: np.ndarray) -> str:
    """In Base64, as a page embeds it."""
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=82)
    return base64.b64encode(file.getvalue()).decode()
