"""Dense SIFT as a scikit-learn transformer."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from ..datasets.files import ImageFile
from ..method.descriptors.patches import DensePatches, Patches
from ..stages import describe
from .images import Images, check_all_read, records_of, threads_of
from .parameters import settings_of


class DenseSIFT(TransformerMixin, BaseEstimator):
    """Describe each image by the patches of a regular grid. It learns nothing.

    Parameters
    ----------
    preset : str
        Its first channel gives the descriptor, and the value of each keyword left at None.
    longest_side : int
        A larger image is shrunk to this many pixels.
    step : int
        Pixels between patches.
    bins : int or sequence of int
        The side of a patch's bins in pixels; each size gives a grid of its own.
    settings : dict
        Any other ``descriptor.KEY``.
    threads : int
        By default one for each core, up to 8.

    Examples
    --------
    >>> import numpy as np
    >>> image = np.random.default_rng(0).random((32, 48))
    >>> (patches,) = DenseSIFT(step=8).transform([image])
    >>> patches.descriptors.shape, patches.centres.shape, patches.size
    ((35, 128), (35, 2), (32, 48))
    """

    def __init__(
        self,
        preset: str = "llc",
        *,
        longest_side: int | None = None,
        step: int | None = None,
        bins: int | Sequence[int] | None = None,
        settings: Mapping[str, Any] | None = None,
        threads: int | None = None,
    ) -> None:
        self.preset = preset
        self.longest_side = longest_side
        self.step = step
        self.bins = bins
        self.settings = settings
        self.threads = threads

    def fit(self, X: Images, y: object = None) -> Self:
        """Only check the parameters."""
        settings_of(self.get_params())
        return self

    def transform(self, X: Images) -> list[Patches]:
        """The `Patches` of each image, which `LLCEncoder` takes in place of the images."""
        settings = settings_of(self.get_params())
        name, channel = next(iter(settings.channels.items()))
        first = settings.model_copy(update={"channels": {name: channel}})

        def patches(image: ImageFile) -> Patches:
            rows = describe([image], None, settings=first, missing_ok=True, fingerprints=False)
            check_all_read(rows)
            assert rows.source is not None
            ((its, _),) = rows.by_partition({})
            return DensePatches(next(rows.source.described(its, 0, [0])), channel.descriptor)

        return threads_of(self.threads).map(patches, records_of(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = tags.input_tags.two_d_array = False
        return tags
