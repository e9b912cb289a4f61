"""A saved model on new images: describe and encode, with each partition taken through in one go.

So an image is read once, and no descriptors need be kept.
"""

from collections.abc import Sequence

from ..datasets.files import ImageFile
from ..method.model import Embedding
from ..partitioned.features import Features
from ..storage.location import Location
from .describing import describe
from .encoding import encode


def features_of(
    images: Sequence[ImageFile],
    embedding: Embedding,
    store: Location | None = None,
    *,
    keep: bool = False,
) -> Features:
    """Of the readable ones among a few `images`, in this process."""
    descriptors = describe(
        images, store, settings=embedding.settings, missing_ok=True, fingerprints=False
    )
    return encode(descriptors, embedding, keep=keep)
