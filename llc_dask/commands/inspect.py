"""`inspect`: how the images would be read, in words and as a table that `run` takes."""

import shlex
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from ..datasets.catalogue import catalogue, check_exists, find_images
from ..datasets.files import BAR, ImageFile
from ..datasets.lookup import MISSING
from ..datasets.multilabel import NO_LABELS, separator_in
from ..decoding.regions import Region
from ..errors import UserError
from ..progress import Progress
from ..splitting.relations import Relations, given_groups, joined, variant_groups
from ..splitting.splits import Protocol, draw_split
from ..storage.addresses import with_slashes
from ..storage.location import Location
from ..storage.outputs import check_suffix
from ..storage.packs import member_at
from ..storage.tables import csv_bytes

HEADER = ("path", "label", "split", "group")


def inspect(
    images: str | None,
    show: Callable[[str], None],
    progress: Progress,
    *,
    train: str | None = None,
    test: str | None = None,
    out: str | None = None,
    **reading: Any,
) -> None:
    """`show` the reading, and then refuse what `run` would refuse from the listing alone."""
    if not (source := images or train):
        raise UserError("IMAGES is missing.")
    for one in filter(None, (source, train, test)):
        check_exists(one)
    if out:
        check_suffix(Location.of(out), "--out", ".csv")
    with tempfile.TemporaryDirectory(prefix="llc-dask-") as folder, progress.activities():
        scratch = Location.of(folder)
        every_image = partial(find_images, [source], scratch=scratch)
        try:
            found = catalogue(
                source, train_source=train, test_source=test, scratch=scratch, **reading
            )
        except UserError as refusal:
            if not out:
                raise
            drafts = [replace(i, label=i.label or _folder_of(i)) for i in every_image()]
            run = _write(out, drafts, source, every_image)
            raise UserError(
                f"{refusal}\n{out} lists every image, with a guess at its label. Correct it, and "
                f"then: {run}"
            ) from None
        read = [*found.images, *found.lost]
        relations = Relations(joined([*given_groups(read, None), *variant_groups(read)]))
        show("\n".join([*found.reading(), *relations.notes()]))
        if out:
            show(f"Wrote {out}. To train on it: {_write(out, read, source, every_image)}")
    draw_split(read, Protocol(), relations)


def _write(
    out: str, images: Sequence[ImageFile], source: str, every_image: Callable[[], list[ImageFile]]
) -> str:
    """Write the table, and return the command that takes it."""
    target = Location.of(out)
    folder = with_slashes(target.parent.url).rstrip("/") + "/"
    # An archive's images are known only by their paths inside it.
    is_packed = any(member_at(image.location.url) for image in images)
    inside = {image.location: image.file_path for image in every_image()} if is_packed else {}

    def path_of(image: ImageFile) -> str:
        if image.problem == MISSING:
            return image.file_path
        if member_at(image.location.url) and image.location not in inside:
            raise UserError("One table can name the images of one archive only. Unpack them.")
        return inside.get(image.location) or with_slashes(image.location.url).removeprefix(folder)

    side = "train" if any(image.side for image in images) else ""
    of_regions = Region._fields * any(image.region for image in images)
    rows = (
        (path_of(i), _cell(i), i.side or side, i.group, *(i.region or [""] * len(of_regions)))
        for i in images
    )
    table = csv_bytes(HEADER + of_regions, rows)
    if target.exists() and not (target.info() and target.read_bytes() == table):
        raise UserError(
            f"{out} exists, and may have been edited. Move it, or choose another --out."
        )
    target.write_bytes(table)
    # A class's name may look like several labels, and one label to each image like a class.
    cells, is_multilabel = (
        {_cell(i): i.path for i in images},
        any(image.is_multilabel for image in images),
    )
    try:
        is_clear = bool(separator_in(cells)) == is_multilabel
    except UserError:
        is_clear = False
    how = [] if is_clear else ["--label-separator", BAR if is_multilabel else "none"]
    words = ["llc-dask", "run", *[source, "--train"] * is_packed, out, *how, "--out", "OUT"]
    return shlex.join(words)


def _cell(image: ImageFile) -> str:
    return image.label or NO_LABELS * image.is_multilabel


def _folder_of(image: ImageFile) -> str:
    return image.file_path.rpartition("/")[0].rpartition("/")[2]
