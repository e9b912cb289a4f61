"""`index`: make an index of some images, or bring one up to date."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cache
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..cache.features import key_of_embedding
from ..cache.partitions import Workspace
from ..cluster.connection import cluster_for
from ..errors import UserError
from ..formats.index_folder import BLOCK_ROWS, MANIFEST, DamagedIndex, Index, StoredBlock
from ..formats.model_file import load_model
from ..images.catalogue import check_exists, find_images
from ..images.files import ImageFile
from ..images.survey import remarks
from ..kernels.reduction import BYTES
from ..method.model import Embedding
from ..overrides import resolve
from ..progress import Progress
from ..stages.apply import workspace_for
from ..storage.location import Location
from ..storage.outputs import claimed, drop_stages
from . import TASK_MODULES

if TYPE_CHECKING:
    from distributed import Client

    from ..cluster.workers import Workers

_Rows = tuple[Sequence[ImageFile], np.ndarray]  # and their vectors


class _Stock(NamedTuple):
    """What an index has of the images that are there now."""

    intact: list[StoredBlock]
    loose: Iterable[_Rows]  # from the other blocks
    new: list[ImageFile]


def build_index(
    source: str,
    out: str,
    progress: Progress,
    *,
    model: str | None = None,
    preset: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    client: Client | None = None,
) -> str:
    """Returns what was done, in words."""
    if model and preset:
        raise UserError("--model and --preset cannot be combined.")
    if workers and scheduler:
        raise UserError("--workers and --scheduler cannot be combined.")
    folder, root = Location.of(out), Location.of(source)
    given = load_model(model).embedding if model else None
    settings, scratch = given.settings if given else resolve(preset or "default"), folder / "cache"
    check_exists(source)
    if root.is_within(folder):
        raise UserError(f"{folder} holds the images. Give --out a folder of its own.")

    with ExitStack() as stack:
        stack.enter_context(claimed(folder, [MANIFEST]))
        stack.enter_context(claimed(scratch))
        index = _earlier_index(folder, given, preset)
        connect = stack.enter_context(cluster_for(workers, scheduler, client, preload=TASK_MODULES))
        from ..cluster.workers import open_workers  # while the local workers import the same
        from ..stages.index import learn_from_sample

        @cache
        def crew() -> Workers:
            return stack.enter_context(open_workers(connect(), scratch, progress))

        found = find_images(
            [source],
            scratch=scratch / "images",
            exclude=[folder],
            say=progress.say,
            delegate=lambda work: crew().work_aside("unpack", work),
        )
        images = {image.path: replace(image, label="") for image in found}
        progress.say(f"Found {len(images):,} images.")
        if index is None:
            crew().expect(found)
            space = Workspace(scratch, settings, missing_ok=True)
            learned = learn_from_sample(crew(), space, [*images.values()], given)
            index = Index.start(folder, root.url, *learned)

        before, stock = len(index), _take_stock(index, images, root)
        if stock.new:
            crew().expect(stock.new)
        added = _encoded(crew(), index, stock.new) if stock.new else ()
        index.commit(stock.intact + _in_blocks(index, chain(stock.loose, added)))
    drop_stages(scratch)
    stayed = len(images) - len(stock.new)
    return (
        f"{len(index):,} images are indexed in {out}: {len(index) - stayed:,} added, "
        f"{before - stayed:,} dropped, {len(images) - len(index):,} skipped."
    )


def _earlier_index(folder: Location, given: Embedding | None, preset: str | None) -> Index | None:
    """None if there is none, or if what it had learned is lost."""
    if not (folder / MANIFEST).info():
        return None
    index = Index.open(folder)
    try:
        embedding, _ = index.embedding, index.reduction
    except DamagedIndex:
        return None
    is_other = given and key_of_embedding(given) != key_of_embedding(embedding)
    if is_other or (preset and resolve(preset).channels != embedding.settings.channels):
        raise UserError(
            f"{folder} was made with another model or preset, whose vectors cannot be mixed with "
            "these. Leave the option out, or choose another --out."
        )
    return index


def _take_stock(index: Index, images: Mapping[str, ImageFile], root: Location) -> _Stock:
    known, intact, loose, is_related = set[str](), [], [], False
    has_moved = index.manifest.root != root.url
    for block in index.manifest.blocks:
        with suppress(DamagedIndex):  # its images count as new
            stored, _ = index.images(block), index.levels(block)
            is_related |= any(image.path in images for image in stored)
            rows = [n for n, image in enumerate(stored) if _is_same(image, images.get(image.path))]
            known.update(stored[row].path for row in rows)
            # A short block is written again, or many small updates would slow every search.
            if len(rows) == BLOCK_ROWS and not has_moved:
                intact.append(block)
            elif rows:
                loose.append((block, rows, [images[stored[row].path] for row in rows]))
    if has_moved and len(index) and not is_related:
        raise UserError(
            f"{index.folder} indexes {index.manifest.root}, and all its images would be dropped. "
            "Choose another --out, or index a folder that holds both."
        )
    index.manifest.root = root.url
    new = [image for path, image in images.items() if path not in known]
    return _Stock(intact, ((its, index.levels(block)[rows]) for block, rows, its in loose), new)


def _is_same(stored: ImageFile, found: ImageFile | None) -> bool:
    return found is not None and (stored.size, stored.token) == (found.size, found.token)


def _encoded(workers: Workers, index: Index, images: Sequence[ImageFile]) -> Iterator[_Rows]:
    from ..stages.index import reduce_images

    space = workspace_for(index.embedding, index.folder / "cache", keeps_features=False)
    learned, key = (
        (index.embedding, index.reduction),
        index.manifest.model + index.manifest.reduction,
    )
    for described, levels in reduce_images(workers, space, images, learned, key):
        for path, reason in described.unreadable.items():
            workers.progress.say(f"Skipped {path}: {reason}")
        for remark in remarks(described.readable()):
            workers.progress.say(remark)
        yield [image for image, _ in described.readable()], levels


def _in_blocks(index: Index, parts: Iterable[_Rows]) -> list[StoredBlock]:
    blocks, images, levels = [], list[ImageFile](), np.zeros((0, BYTES), np.int8)
    for more_images, more_levels in parts:
        images, levels = [*images, *more_images], np.concatenate([levels, more_levels])
        while len(images) >= BLOCK_ROWS:
            blocks.append(index.write_block(images[:BLOCK_ROWS], levels[:BLOCK_ROWS]))
            images, levels = images[BLOCK_ROWS:], levels[BLOCK_ROWS:]
    return [*blocks, index.write_block(images, levels)] if images else blocks
