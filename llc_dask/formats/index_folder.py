"""An index of images: a manifest, and the files that it names. docs/formats.md gives the layout.

Each file is named by a hash of its bytes, and the manifest is replaced last. So an index is never
seen half changed, and damage is never misread.
"""

import hashlib
import io
import json
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, Field

from ..errors import UserError
from ..images.files import ImageFile
from ..images.regions import Region
from ..kernels.ranking import Vectors, most_similar
from ..kernels.reduction import BYTES, Reduction, unpacked
from ..method.model import Embedding, Model
from ..storage.location import Location
from ..storage.outputs import publish
from ..version import __version__
from .model_file import load_model, model_bytes

FORMAT, VERSION = "llc-dask index", 1
MANIFEST = "index.json"
BLOCK_ROWS = 4096
_KEPT_BLOCKS = 32  # in memory between queries: 240 MB
_COLUMNS = ("path", "url", "size", "token", "region")
_NAME = r"data/[0-9a-f]{32}\.(npz|npy|json)"
_Name = Annotated[str, Field(pattern=f"^{_NAME}$")]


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
    blocks: list[StoredBlock] = []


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

    @classmethod
    def start(cls, folder: Location, root: str, embedding: Embedding, reduction: Reduction) -> Self:
        """One with no images, which exists once it is committed."""
        arrays = io.BytesIO()
        np.savez(arrays, allow_pickle=False, **reduction.__getstate__())
        model, reduced = (
            _write(folder, "npz", data)
            for data in (model_bytes(Model(embedding)), arrays.getvalue())
        )
        return cls(folder, Manifest(root=root, model=model, reduction=reduced))

    def __len__(self) -> int:
        return sum(block.rows for block in self.manifest.blocks)

    @cached_property
    def embedding(self) -> Embedding:
        self._read(self.manifest.model)
        return load_model(self.folder / self.manifest.model).embedding

    @cached_property
    def reduction(self) -> Reduction:
        with np.load(io.BytesIO(self._read(self.manifest.reduction))) as file:
            return Reduction(**file)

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

    def write_block(self, images: Sequence[ImageFile], levels: np.ndarray) -> StoredBlock:
        root, vectors = Location(self.manifest.root), io.BytesIO()
        np.save(vectors, levels)
        urls = (None if i.location == root / i.file_path else i.location.url for i in images)
        rows = (
            (i.file_path, url, i.size, i.token, i.region)
            for i, url in zip(images, urls, strict=True)
        )
        columns = dict(zip(_COLUMNS, zip(*rows, strict=True), strict=True))
        return StoredBlock(
            rows=len(images),
            vectors=_write(self.folder, "npy", vectors.getvalue()),
            images=_write(self.folder, "json", json.dumps(columns).encode()),
        )

    def commit(self, blocks: list[StoredBlock]) -> None:
        """Make these the index's blocks, and remove the files that no longer belong."""
        self.manifest = self.manifest.model_copy(
            update={"blocks": blocks, "written_by": __version__}
        )
        text = json.dumps(self.manifest.model_dump(), indent=1)
        publish(self.folder, {MANIFEST: text.encode()})
        for name in (f"data/{name}" for name in (self.folder / "data").files()):
            if re.fullmatch(_NAME, name) and name not in text:
                (self.folder / name).remove()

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
                f"{self.folder / name} is damaged or missing. If the index was being updated, try "
                "again. If not, `llc-dask index` mends it."
            )
        return data


class DamagedIndex(UserError):
    pass


def _write(folder: Location, suffix: str, data: bytes) -> str:
    (folder / (name := _name_of(data, suffix))).write_bytes(data)
    return name


def _name_of(data: bytes, suffix: str) -> str:
    return f"data/{hashlib.sha256(data).hexdigest()[:32]}.{suffix}"
