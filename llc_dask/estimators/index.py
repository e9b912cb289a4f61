"""Finding similar images from Python."""

import os
from typing import Any, Self

from ..cluster.current import current_client
from ..commands.index import build_index
from ..errors import UserError
from ..formats.index_folder import Index
from ..progress import Progress
from ..storage.location import Location
from .images import map_features

Place = str | os.PathLike[str]


class ImageIndex:
    """An index that `llc-dask index`, or `build`, has made in a folder or at a URL.

    Examples
    --------
    >>> index = ImageIndex.build("photos", "photos.index")  # doctest: +SKIP
    >>> index.similar("new/tree.jpg", top=1)  # doctest: +SKIP
    [('oak/003.jpg', 0.41)]
    """

    def __init__(self, path: Place) -> None:
        self._index = Index.open(Location.of(path))

    @classmethod
    def build(
        cls,
        images: Place,
        out: Place,
        *,
        model: Place | None = None,
        quiet: bool = False,
        **options: Any,
    ) -> Self:
        """Make or update an index. `options` are the command's others, and `client`."""
        if not (options.get("workers") or options.get("scheduler")):
            options["client"] = options.get("client") or current_client()
        progress, given = Progress(quiet=quiet), os.fspath(model) if model else None
        progress.say(
            build_index(os.fspath(images), os.fspath(out), progress, model=given, **options)
        )
        return cls(out)

    def __len__(self) -> int:
        return len(self._index)

    def similar(self, image: Any, top: int = 10) -> list[tuple[str, float]]:
        """The path and similarity of the `top` images most like a file, its bytes or an array."""
        if top < 1:
            raise UserError(f"top must be at least 1, not {top}.")
        index = self._index

        def search() -> list:
            features = map_features(
                lambda rows: rows.batches().apply(), [image], index.embedding, None
            )
            return index.search(features[0], top)

        (matches,) = index.following_updates(search)
        return [(match.image.path, match.similarity) for match in matches]
