"""The file that a table's row means, when it may lack its folder or its extension."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from urllib.parse import unquote

from ..storage.addresses import with_slashes
from ..storage.location import FileInfo, Location
from .extras import drop_masks
from .files import ImageFile, image_file
from .names import Role, role_of_path
from .tree import Folder

MISSING = "no such file"
_ABSOLUTE = re.compile(r"/|\\\\|[A-Za-z]:[/\\]")
_LABEL_STUDIO = re.compile(r"/data/(?:local-files/\?d=|upload/(?:\d+/)?)(.*)")
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")


class PathIndex:
    """Listed images, to be found by how their paths end."""

    def __init__(self, images: Iterable[ImageFile]) -> None:
        self._images = {_composed(image.path): image for image in images}
        self._by_depth: dict[int, dict[str, list[ImageFile]]] = {}
        drop_masks(tree := Folder.of(self._images.values()), [])  # they share their images' ids
        self._examples = list(tree.images())
        self._roles = {role_of_path(folder.path) for folder in tree.walk() if folder.loose}

    def matches(self, path: str, label: str, role: Role | None, folder: str) -> list[ImageFile]:
        """The images that a row of a table in `folder` may mean; several only if it is unclear."""
        path = _composed(path)
        if image := self._images.get(posixpath.normpath(_composed(folder) + path)):
            return [image]
        if image := self._images.get(path):
            return [image]
        if served := _LABEL_STUDIO.fullmatch(path):
            path = _composed(unquote(served[1]))
            if found := self._within(path):
                return found
            path = path if self._ending(path) else _UPLOAD_PREFIX.sub("", path)
        found = self._ending(path.lstrip("/"))
        if role in self._roles and "/" not in path:
            # A training image that is missing must not be replaced by the test image of its id.
            found = [i for i in found if {role, role_of_image(i)} != {"train", "test"}]
        if len(found) > 1:
            found = self._ending(_composed(f"{label}/{path}")) or found
            found = [i for i in found if folder and i.path.startswith(folder)] or found
            found = [i for i in found if role_of_image(i) == (role or "train")] or found
        if found or _ABSOLUTE.match(path):
            return found or self._within(path)
        return [i for i in self._within(path) if with_slashes(i.location.url).endswith(f"/{path}")]

    def _within(self, path: str) -> list[ImageFile]:
        """The image whose whole path ends a longer one, as from another machine."""
        parts = path.split("/")
        tails = ("/".join(parts[start:]) for start in range(1, len(parts)))
        return next(([self._images[tail]] for tail in tails if tail in self._images), [])

    def _ending(self, path: str) -> list[ImageFile]:
        depth = path.count("/") + 1
        if depth not in self._by_depth:
            endings = self._by_depth[depth] = defaultdict[str, list[ImageFile]](list)
            for image in self._examples:
                ending = "/".join(_composed(image.path).split("/")[-depth:])
                endings[ending].append(image)
                endings[ending.rpartition(".")[0]].append(image)
        return self._by_depth[depth].get(path, [])


def role_of_image(image: ImageFile) -> Role | None:
    return role_of_path(image.path.rpartition("/")[0])


def at_paths(paths: Sequence[str], folder: Location) -> list[ImageFile]:
    """The file at exactly each path, which is relative to `folder`, absolute, or a URL."""
    # macOS stores accents decomposed, and people type them composed.
    spellings = [
        dict.fromkeys([path, _composed(path), unicodedata.normalize("NFD", path)]) for path in paths
    ]
    places = [[_resolve(spelling, folder) for spelling in its] for its in spellings]
    remote = {place for its in places for place in its if not place.is_local}
    found: dict[Location, FileInfo | str | None] = {}
    if folder.url.startswith("s3://"):  # one listing is far cheaper than a request for each row
        found |= {folder / path: info for path, info in folder.files().items()}
        remote = {place for place in remote if not place.is_within(folder)}
    if remote:
        from ..storage.links import look_at  # the network libraries are slow to import

        found |= look_at(remote)

    def image_at(path: str, its_places: Sequence[Location]) -> ImageFile:
        for place in its_places:
            if info := place.info() if place.is_local else found.get(place):
                return image_file(path, place, info)
        return image_file(path, its_places[0], MISSING)

    return list(map(image_at, paths, places))


def _resolve(path: str, folder: Location) -> Location:
    if "://" in path or path.startswith("~/") or _ABSOLUTE.match(path):
        return Location.of(path)
    while path.startswith("../"):
        folder, path = folder.parent, path[3:]
    return folder / path


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)
