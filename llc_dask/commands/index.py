"""`index`: make an index of some images, or bring one up to date."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..cluster.connection import cluster_for
from ..datasets.catalogue import check_apart, check_exists, find_images
from ..datasets.files import ImageFile
from ..errors import UserError
from ..formats.index_folder import (
    BLOCK_ROWS,
    MANIFEST,
    DamagedIndex,
    Draft,
    Index,
    Manifest,
    StoredBlock,
)
from ..formats.model_file import load_model
from ..method.model import Embedding
from ..overrides import resolve
from ..partitioned.partitions import by_path_hash
from ..partitioned.surveys import ImageSet
from ..progress import Progress
from ..search.reduction import BYTES, Reduction
from ..splitting.splits import check_losses
from ..storage.caches import remove_cached
from ..storage.location import Location
from ..storage.outputs import open_cache, open_output
from .application import Application
from .preloading import LEARNING_MODULES, TASK_MODULES

if TYPE_CHECKING:
    from distributed import Client

    from ..cluster.on_cluster import ClusterWorkers

_PARTITIONS_IN_A_WAVE = 64  # for each worker; the client holds a wave's vectors
_Rows = tuple[Sequence[ImageFile], np.ndarray]  # and their vectors


class _Known(NamedTuple):
    embedding: Embedding | None
    reduction: Reduction | None
    preset: str | None  # None where the embedding was given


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
    allow_lost_images: bool = False,
) -> str:
    """Returns what was done, in words."""
    if model and preset:
        raise UserError("--model and --preset cannot be combined.")
    if workers and scheduler:
        raise UserError("--workers and --scheduler cannot be combined.")
    folder, root = Location.of(out), Location.of(source)
    given, scratch = load_model(model).embedding if model else None, folder / "cache"
    resolve(preset or "default")  # a misspelt one is refused before anything is made
    check_exists(source)
    check_apart([source], folder, "--out")
    if root.is_within(folder):
        raise UserError(f"{folder} holds the images. Give --out a folder of its own.")

    with ExitStack() as stack:
        output = stack.enter_context(open_output(folder, [MANIFEST], progress.say))
        stack.enter_context(open_cache(scratch))
        earlier = Index.open(folder) if (folder / MANIFEST).info() else None
        known = _what_is_known(earlier, given, preset)
        modules = TASK_MODULES if earlier or given else LEARNING_MODULES
        connect = stack.enter_context(cluster_for(workers, scheduler, client, preload=modules))
        from ..cluster.on_cluster import (  # while the local workers import the same
            open_workers,
            work_aside,
        )
        from .indexing import learn_from_sample

        @cache
        def cluster() -> ClusterWorkers:
            return stack.enter_context(open_workers(connect(), scratch, progress))

        with progress.activities():
            found = find_images(
                [source],
                scratch=scratch / "images",
                exclude=[folder],
                say=progress.say,
                delegate=lambda works: work_aside(cluster(), "unpack", works),
            )
        images = {image.path: replace(image, label="") for image in found}
        progress.say(f"Found {len(images):,} images.")
        lost = {image.path: image.problem for image in found if image.problem}
        if not allow_lost_images:
            check_losses(lost, len(images))

        draft, stock = Draft(output, scratch, root), _Stock([], (), [*images.values()])
        if earlier and known.embedding and known.reduction:
            manifest, learned = earlier.manifest, (known.embedding, known.reduction)
            stock = _take_stock(earlier, images, root)
        else:
            cluster().expect(found)
            settings = known.embedding.settings if known.embedding else resolve(known.preset or "")
            learned = learn_from_sample(cluster(), scratch, stock.new, settings, known.embedding)
            manifest = draft.start(*learned, known.preset)
        if stock.new:
            cluster().expect(stock.new)
        added = (
            _encoded(cluster(), scratch, manifest, learned, stock.new, lost) if stock.new else ()
        )
        blocks = stock.intact + _in_blocks(draft, chain(stock.loose, added))
        if not allow_lost_images:
            check_losses(lost, len(images))
        draft.commit(manifest, blocks, earlier)
        # The images of an archive stay, for `similar --html`.
        packs = {image.base for image in found if image.base.url.endswith(".pack")}
        remove_cached(scratch, but={pack.parent.parent for pack in packs})
    count, stayed = sum(block.rows for block in blocks), len(images) - len(stock.new)
    return (
        f"{count:,} images are indexed in {out}: {count - stayed:,} added, "
        f"{len(earlier or ()) - stayed:,} dropped, {len(images) - count:,} skipped."
    )


def _what_is_known(index: Index | None, given: Embedding | None, preset: str | None) -> _Known:
    """What the `index` has learned, as far as that is undamaged. The rest is learned as before."""
    if index is None:
        return _Known(given, None, None if given else preset or "default")
    try:
        embedding = index.embedding
    except DamagedIndex:
        if not (given or (preset := preset or index.manifest.preset)):
            raise UserError(
                f"The model of {index.folder} is damaged. To make the index anew, give the "
                "--model or --preset that it was made with."
            ) from None
        return _Known(given, None, preset)
    is_other = given and given.fingerprint != embedding.fingerprint
    # A preset's details change between releases. The index then keeps the model that it has.
    if preset and preset != index.manifest.preset:
        is_other = resolve(preset).descriptors != embedding.settings.descriptors
    if is_other:
        raise UserError(
            f"{index.folder} was made with another model or preset, whose vectors cannot be mixed "
            "with these. Leave the option out, or choose another --out."
        )
    with suppress(DamagedIndex):
        return _Known(embedding, index.reduction, index.manifest.preset)
    return _Known(embedding, None, index.manifest.preset)


def _take_stock(index: Index, images: Mapping[str, ImageFile], root: Location) -> _Stock:
    known, intact, loose, is_related = set[str](), [], [], False
    has_moved = index.manifest.root != root.url
    # Under another root, a file has either the same path below it or the same place.
    by_place = {(i.location, i.region): i for i in images.values()} if has_moved else {}
    for block in index.manifest.blocks:
        with suppress(DamagedIndex):  # its images count as new
            stored, _ = index.images(block), index.levels(block)
            found = [by_place.get((i.location, i.region)) or images.get(i.path) for i in stored]
            is_related |= any(found)
            rows = {n: one for n, one in enumerate(found) if one and _is_same(stored[n], one)}
            known.update(one.path for one in rows.values())
            # A short block is written again, or many small updates would slow every search.
            in_place = sum(one.location == stored[n].location for n, one in rows.items())
            if in_place == BLOCK_ROWS and not has_moved:
                intact.append(block)
            elif rows:
                loose.append((block, rows))
    if has_moved and len(index) and not is_related:
        raise UserError(
            f"{index.folder} indexes {index.manifest.root}, and all its images would be dropped. "
            "Choose another --out, or index a folder that holds both."
        )
    kept = (([*rows.values()], index.levels(block)[[*rows]]) for block, rows in loose)
    return _Stock(intact, kept, [image for path, image in images.items() if path not in known])


def _is_same(stored: ImageFile, found: ImageFile) -> bool:
    return (stored.size, stored.token) == (found.size, found.token)


def _encoded(
    workers: ClusterWorkers,
    cache: Location,
    manifest: Manifest,
    learned: tuple[Embedding, Reduction],
    images: Sequence[ImageFile],
    lost: dict[str, str],
) -> Iterator[_Rows]:
    """The images that cannot be read are added to `lost`."""
    from .indexing import reduce_partition

    job = Application(by_path_hash(images), workers, cache)
    task = partial(reduce_partition, cache, manifest.model + manifest.reduction)
    size, surveyed = _PARTITIONS_IN_A_WAVE * max(workers.count(), 1), []
    for group, (found, levels) in job.in_waves("encode", task, learned, learned[0].settings, size):
        surveyed.append(found)
        described = ImageSet([group], [found])
        lost |= described.unreadable
        for path, reason in described.unreadable.items():
            workers.progress.say(f"Skipped {path}: {reason}")
        yield [image for image, _ in described.readable()], levels
    job.tell_remarks(surveyed)


def _in_blocks(draft: Draft, parts: Iterable[_Rows]) -> list[StoredBlock]:
    blocks, images, levels = [], list[ImageFile](), np.zeros((0, BYTES), np.int8)
    for more_images, more_levels in parts:
        images, levels = [*images, *more_images], np.concatenate([levels, more_levels])
        while len(images) >= BLOCK_ROWS:
            blocks.append(draft.write_block(images[:BLOCK_ROWS], levels[:BLOCK_ROWS]))
            images, levels = images[BLOCK_ROWS:], levels[BLOCK_ROWS:]
    return [*blocks, draft.write_block(images, levels)] if images else blocks
