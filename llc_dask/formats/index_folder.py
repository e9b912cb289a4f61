"""An index of images: a manifest, and the files that it names. docs/formats.md gives the layout.

Each file is named by a hash of its bytes, and the manifest is replaced last. So an index is never
seen half changed, and damage is never misread.
"""

import hashlib
import io
import json
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Annotated, NamedTuple, Self, TypeVar

import numpy as np
from pydantic import BaseModel, Field

from ..datasets.files import ImageFile
from ..decoding.regions import Region
from ..errors import UserError
from ..method.model import Embedding, Model
from ..search.ranking import Vectors, most_similar
from ..search.reduction import BYTES, Reduction, unpacked
from ..storage.location import Location
from ..storage.markers import our_files
from ..storage.outputs import Output
from ..version import __version__
from .model_file import model_bytes, parse_model

FORMAT, VERSION = "llc-dask index", 1
MANIFEST = "index.json"
BLOCK_ROWS = 4096
_KEPT_BLOCKS = 32  # in memory between queries: 240 MB
_COLUMNS = ("path", "url", "size", "token", "region")
_NAME = r"data/[0-9a-f]{32}\.(npz|npy|json)"
_Name = Annotated[str, Field(pattern=f"^{_NAME}$")]
Result = TypeVar("Result")


class StoredBlock(BaseModel):
    rows: int = Field(ge=1)
    vectors: _Name
    images: _Name


class Manifest(BaseModel):
    format: str = FORMAT
    version: int = VERSION
    written_by: str = __version__
    root: str
    model: _Name
    reduction: _Name
    preset: str | None = None  # that the model was learned with; None if it was given
    blocks: list[StoredBlock] = []

    @property
    def files(self) -> list[str]:
        of_blocks = (name for block in self.blocks for name in (block.vectors, block.images))
        return [self.model, self.reduction, *of_blocks]


class Match(NamedTuple):
    image: ImageFile
    similarity: float


class Index:
    def __init__(self, folder: Location, manifest: Manifest) -> None:
        self.folder, self.manifest = folder, manifest
        self._kept: dict[str, Vectors] = {}

    @classmethod
    def open(cls, folder: Location) -> Self:
        try:
            stored = json.loads((folder / MANIFEST).read_bytes())
            if stored["format"] != FORMAT:
                raise ValueError
            manifest = Manifest.model_validate(stored) if stored["version"] <= VERSION else None
        except FileNotFoundError:
            raise UserError(f"There is no index at {folder}. `llc-dask index` makes one.") from None
        except (OSError, ValueError, KeyError, TypeError):
            raise UserError(f"{folder / MANIFEST} is damaged, or not an llc-dask index.") from None
        if manifest is None:
            raise UserError(f"{folder} is an index of a newer format. Upgrade llc-dask.")
        return cls(folder, manifest)

    def __len__(self) -> int:
        return sum(block.rows for block in self.manifest.blocks)

    @cached_property
    def embedding(self) -> Embedding:
        name = self.manifest.model
        return parse_model(self._read(name), self.folder / name)[0].embedding

    @cached_property
    def reduction(self) -> Reduction:
        with np.load(io.BytesIO(self._read(self.manifest.reduction))) as file:
            return Reduction(**file)

    def following_updates(self, query: Callable[[], Result]) -> Result:
        """Ask again if an update has removed files since the manifest was read."""
        while True:
            try:
                return query()
            except DamagedIndex:
                if (latest := self.open(self.folder)).manifest == self.manifest:
                    raise
                self.__dict__ = latest.__dict__

    def search(self, features: np.ndarray, top: int) -> list[list[Match]]:
        """The `top` images most like each row of `features`, the best first."""
        queries = Vectors.of(unpacked(self.reduction.apply(features)))
        rows, cosines = most_similar(queries, self._searched(), top)
        found: dict[int, ImageFile] = {}
        starts = np.cumsum([0, *(block.rows for block in self.manifest.blocks)])
        homes = np.searchsorted(starts, rows, side="right") - 1
        for number in np.unique(homes):
            wanted = np.unique(rows[homes == number])
            images = self.images(self.manifest.blocks[number], (wanted - starts[number]).tolist())
            found.update(zip(wanted.tolist(), images, strict=True))
        return [
            list(map(Match, map(found.__getitem__, its), values))
            for its, values in zip(rows.tolist(), cosines.tolist(), strict=True)
        ]

    def levels(self, block: StoredBlock) -> np.ndarray:
        return np.load(io.BytesIO(self._read(block.vectors))).reshape(block.rows, BYTES)

    def images(self, block: StoredBlock, rows: Sequence[int] | None = None) -> list[ImageFile]:
        columns, root = json.loads(self._read(block.images)), Location(self.manifest.root)
        images = []
        for row in range(block.rows) if rows is None else rows:
            path, url, size, token, region = (columns[name][row] for name in _COLUMNS)
            base, below = (Location(url), "") if url else (root, path)
            image = ImageFile(path, base, "", size, token, below=below)
            images.append(image.part(region and Region(*region)))
        return images

    def _searched(self) -> Iterator[Vectors]:
        for block in self.manifest.blocks:
            vectors = self._kept.get(block.vectors) or Vectors.of(unpacked(self.levels(block)))
            if len(self._kept) < _KEPT_BLOCKS:
                self._kept[block.vectors] = vectors
            yield vectors

    def _read(self, name: str) -> bytes:
        try:
            data = (self.folder / name).read_bytes()
        except FileNotFoundError:
            data = b""
        if name != _name_of(data, name.rpartition(".")[2]):
            raise DamagedIndex(
                f"{self.folder / name} is damaged or missing. `llc-dask index` mends it."
            )
        return data


class DamagedIndex(UserError):
    pass


class Draft:
    """The next state of an index. Its files wait in the cache until it is committed."""

    def __init__(self, output: Output, cache: Location, root: Location) -> None:
        self._output, self._staging, self._root = output, output.staging(cache), root
        self._staged: dict[str, Location] = {}

    def start(self, embedding: Embedding, reduction: Reduction, preset: str | None) -> Manifest:
        """The manifest of an index with no images."""
        arrays = io.BytesIO()
        np.savez(arrays, allow_pickle=False, **reduction.__getstate__())
        contents = model_bytes(Model(embedding)), arrays.getvalue()
        model, reduced = (self._write("npz", data) for data in contents)
        return Manifest(root=self._root.url, model=model, reduction=reduced, preset=preset)

    def write_block(self, images: Sequence[ImageFile], levels: np.ndarray) -> StoredBlock:
        np.save(vectors := io.BytesIO(), levels)
        urls = (None if i.location == self._root / i.file_path else i.location.url for i in images)
        rows = (
            (i.file_path, url, i.size, i.token, i.region)
            for i, url in zip(images, urls, strict=True)
        )
        columns = dict(zip(_COLUMNS, zip(*rows, strict=True), strict=True))
        return StoredBlock(
            rows=len(images),
            vectors=self._write("npy", vectors.getvalue()),
            images=self._write("json", json.dumps(columns).encode()),
        )

    def commit(self, manifest: Manifest, blocks: list[StoredBlock], earlier: Index | None) -> None:
        """Publish the `manifest` with these `blocks`, and remove our files that it lacks."""
        facts = {"root": self._root.url, "blocks": blocks, "written_by": __version__}
        manifest = manifest.model_copy(update=facts)
        text = json.dumps(manifest.model_dump(), indent=1).encode()
        listed = [name for name in our_files(self._output.folder) or () if name.startswith("data/")]
        ours = {*listed, *(earlier.manifest.files if earlier else ())}
        # A file with the name of a staged one has its bytes, unless it is ours and damaged.
        replaced = (ours - set(manifest.files)) | self._staged.keys()
        self._output.publish(self._staged | {MANIFEST: text}, replaced)

    def _write(self, suffix: str, data: bytes) -> str:
        name = _name_of(data, suffix)
        self._staged[name] = self._staging / name
        self._staged[name].write_bytes(data)
        return name


def _name_of(data: bytes, suffix: str) -> str:
    return f"data/{hashlib.sha256(data).hexdigest()[:32]}.{suffix}"
