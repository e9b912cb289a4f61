"""The parts of images that the report shows."""

import io
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

THUMBNAIL_PX = 160
PATCH_PX = 32


@dataclass(frozen=True)
class Word:
    number: int
    strip: bytes  # a JPEG of its nearest patches, side by side
    patches: int


@dataclass(frozen=True)
class Vocabulary:
    """One channel's words, as a sample of the training images uses them."""

    uses: np.ndarray  # (words,): how many patches each is the nearest to
    shown: list[Word]

    @property
    def effective_words(self) -> float:
        """The perplexity: how many words, if used equally, would be as varied.

        >>> round(Vocabulary(np.array([5, 5, 0]), []).effective_words)
        2
        """
        shares = self.uses[self.uses > 0] / self.uses.sum()
        return float(np.exp(-shares @ np.log(shares)))


@dataclass(frozen=True)
class Illustrations:
    thumbnails: dict[str, bytes]  # JPEGs, by the image's path
    vocabularies: list[Vocabulary]  # one for each channel
    sampled_images: int

    def to_json(self) -> dict[str, Any]:
        return {
            "thumbnails": {path: data.hex() for path, data in self.thumbnails.items()},
            "vocabularies": [
                (one.uses.tolist(), [(w.number, w.strip.hex(), w.patches) for w in one.shown])
                for one in self.vocabularies
            ],
            "sampled_images": self.sampled_images,
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Illustrations":
        return cls(
            {path: bytes.fromhex(data) for path, data in stored["thumbnails"].items()},
            [
                Vocabulary(
                    np.array(uses), [Word(n, bytes.fromhex(s), count) for n, s, count in shown]
                )
                for uses, shown in stored["vocabularies"]
            ],
            stored["sampled_images"],
        )


def jpeg(pixels: np.ndarray) -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=82)
    return file.getvalue()
