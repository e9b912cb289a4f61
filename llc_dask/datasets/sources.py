"""What IMAGES, --train and --test name, each alone and all together."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace

from ..errors import UserError
from ..storage.location import FileInfo, Location
from . import named, webdataset
from .archives import ARCHIVE_SUFFIXES, archive_contents
from .files import Contents, Delegate, ImageFile, Side, some_of, with_a_test_side
from .folders import folder_contents
from .labels import add_groups, label
from .layout import label_by_folder
from .names import SHARD_SUFFIXES, TABLE_SUFFIXES, UNREAD_FORMATS
from .shards import add_shards, holds_images
from .tables import table_contents

_MOST_ILLUSTRATIONS = 20
WHAT_TO_GIVE = (
    "Give a folder of class folders or of shards, a zip or tar archive of one, a CSV table, "
    f"or one of the names {some_of(named.NAMES)}."
)


@dataclass(frozen=True)
class Reader:
    """Lists sources, unpacking them below `scratch` and passing over the `exclude` folders."""

    scratch: Location
    exclude: Sequence[Location]
    delegate: Delegate | None = None  # has a worker do the unpacking
    prefer_boxes: bool = False  # to class folders
    shuffled: bool = False  # whether shards are unpacked for training

    def contents(self, source: str) -> Contents | None:
        """What a folder, archive, table or name holds; None for any other file, or for nothing."""
        location = Location.of(source)
        if _is_table(source):
            return table_contents(location, labelled=False, exclude=self.exclude)
        if info := location.info():
            return self._in_file(location, info)
        contents = folder_contents(location, self.exclude) if location.exists() else None
        if contents and _is_sharded(contents):
            if pictures := [image.path for image in contents.images]:
                contents.notes.append(f"Left out images beside the shards: {some_of(pictures)}.")
            contents.ignored, contents.images = contents.ignored + len(pictures), []
            add_shards(contents, self.scratch, self.delegate, shuffled=self.shuffled)
        if source in named.NAMES:
            # A folder that only `--out digits` made must not hide the name.
            is_ours = any(folder.is_within(location) for folder in self.exclude)
            if contents is None or (is_ours and not contents.images):
                return named.dataset_contents(source, self.scratch, self.delegate)
        return contents

    def job_images(
        self, source: str, train_source: str | None, test_source: str | None
    ) -> Contents:
        """The labelled images of IMAGES, or of --train and --test."""
        train_source = train_source or source
        has_list = any(s and s != source and _is_table(s) for s in (train_source, test_source))
        # Beside a table of training images, a table of test images needs no place to look in.
        is_searched = has_list and not (train_source == source and _is_table(source))
        among = self._required(source) if is_searched else None
        if among and _is_table(source):
            among.tables = {Location.of(source).name: Location.of(source)}
        if test_source is None:
            return self._labelled(train_source, among)

        apart = replace(self, exclude=[*self.exclude, Location.of(test_source)])
        train = apart._labelled(train_source, among, "train")
        classes = {image.label for image in train.images}
        test = self._labelled(test_source, among, "test", classes)
        if among and train_source == source:
            tested = {image.location for image in test.images}
            train.images = [image for image in train.images if image.location not in tested]
        return _joined(train, test)

    def _in_file(self, location: Location, info: FileInfo) -> Contents | None:
        if (name := location.name.lower()).endswith(ARCHIVE_SUFFIXES):
            contents = archive_contents(location, f"{location} {info}", self.scratch, self.delegate)
            if not (name.endswith(SHARD_SUFFIXES) and webdataset.is_shard(contents)):
                return contents
        elif not name.endswith(".parquet"):
            return None
        contents = Contents(
            ignored=1, others=[location.name], shards={location.name: (location, info)}
        )
        add_shards(contents, self.scratch, self.delegate, shuffled=self.shuffled)
        return contents

    def _labelled(
        self,
        source: str,
        among: Contents | None,
        side: Side | None = None,
        known_classes: Collection[str] = (),
    ) -> Contents:
        if not _is_table(source):
            contents = self._required(source)
            result = label(contents, known_classes, prefer_boxes=self.prefer_boxes)
            result.notes[:0] = ignored_files(p for p in contents.others if p not in contents.tables)
            return result
        contents = table_contents(
            Location.of(source), labelled=True, among=among, exclude=self.exclude, role=side
        )
        require_images(source, contents)
        if not all(image.label for image in contents.images):
            contents = self._label_list(contents, among, known_classes, keep_sides=side is None)
            classes = {image.label for image in contents.images}
            if side != "test" and len(classes) < 2 and not contents.labels_from:
                raise UserError(f"{source} needs a column named label, or paths in class folders.")
        if among:
            add_groups(contents, among)
        return contents

    def _label_list(
        self,
        listed: Contents,
        among: Contents | None,
        known_classes: Collection[str],
        *,
        keep_sides: bool,
    ) -> Contents:
        """Label a list of bare paths by their folders, or else as IMAGES labels the same files."""
        known = Contents()
        with suppress(UserError) if among else nullcontext():
            found = [image for image in listed.images if not image.problem]
            known = label_by_folder(replace(listed, images=found), known_classes)
        classes = {image.label for image in known.images}
        is_open = classes.isdisjoint(known_classes) if known_classes else len(classes) < 2
        if among and (is_open or self.prefer_boxes):
            is_labelled = all(image.label for image in among.images)
            known = among if is_labelled else label(among, prefer_boxes=self.prefer_boxes)
        by_file, images = defaultdict(list), dict[str, ImageFile]()
        for image in known.images:
            by_file[image.location].append(image)
        for image in listed.images:
            if not (likes := by_file.get(image.location)) and not image.problem:
                raise UserError(f"{image.path} is listed, but is in no class.")
            folder = posixpath.basename(posixpath.dirname(image.path))
            # A whole file stands for each of its boxes.
            for like in likes or [replace(image, label=folder)]:
                if not image.region or like.region in (None, image.region):
                    side = image.side or (like.side if keep_sides else None)
                    one = replace(
                        image, label=like.label, side=side, group=image.group or like.group
                    )
                    one = one if one.region else one.part(like.region)
                    images[one.path] = one
        return replace(listed, images=[*images.values()], labels_from=known.labels_from)

    def _required(self, source: str) -> Contents:
        contents = self.contents(source)
        if contents is None:
            location = Location.of(source)
            fault = "is not a folder or an archive" if location.exists() else "does not exist"
            raise UserError(f"{location} {fault}. {WHAT_TO_GIVE}")
        require_images(source, contents)
        return contents


def require_images(source: str, contents: Contents) -> None:
    """Refuse a source with no images, and say what it holds in their place."""
    if contents.images:
        return
    sentences = [f"{source} holds no images.", *ignored_files(contents.others)]
    remedies = (UNREAD_FORMATS.get(posixpath.splitext(p)[1].lower()) for p in contents.others)
    sentences += sorted(set(filter(None, remedies)))
    if any(path.lower().endswith(ARCHIVE_SUFFIXES) for path in contents.others):
        sentences.append("Give one archive as IMAGES, or unpack them.")
    raise UserError(" ".join([*sentences, *contents.notes]))


def ignored_files(paths: Iterable[str]) -> list[str]:
    """A sentence that counts them by extension, if there are any."""
    kinds = Counter(posixpath.splitext(path)[1].lower() or "no extension" for path in paths)
    counts = some_of((f"{kind} ({count:,})" for kind, count in kinds.most_common()), 12)
    return [f"Ignored by their extension: {counts}."] if kinds else []


def _is_table(source: str) -> bool:
    if not (source.lower().endswith(TABLE_SUFFIXES) and (info := Location.of(source).info())):
        return False
    return not (source.lower().endswith(".parquet") and holds_images(Location.of(source), info))


def _is_sharded(contents: Contents) -> bool:
    """A few pictures may illustrate shards. Beside many, a tar is a copy and Parquet a table."""
    if not contents.images:
        return bool(contents.shards)
    first = min((name for name in contents.shards if name.lower().endswith(".parquet")), default="")
    is_few = len(contents.images) <= _MOST_ILLUSTRATIONS and all(
        "/" not in i.path for i in contents.images
    )
    return bool(first) and is_few and holds_images(*contents.shards[first])


def _joined(train: Contents, test: Contents) -> Contents:
    """One source's images as the training side, and another's as the test side."""
    training = [
        image if image.side else image.placed(f"train/{image.path}", image.label, "train")
        for image in train.images
        if image.side != "test"
    ]
    testing = [image for image in with_a_test_side(test.images) if image.side in (None, "test")]
    tested = {image.location for image in testing}
    training = [i for i in training if i.side == "train" or i.location not in tested]
    paths_clash = not {image.path for image in training}.isdisjoint(i.path for i in testing)
    prefix = "test/" if paths_clash else ""
    images = training + [
        image.placed(prefix + image.path, image.label, "test") for image in testing
    ]
    notes = list(dict.fromkeys([*train.notes, *test.notes, "The images of --test are held out."]))
    if unused := len(train.images) + len(test.images) - len(images):
        notes.append(f"Test images were given apart, so {unused} of that split are left out.")
    origins = " and ".join({one.labels_from or "the folders": 0 for one in (train, test)})
    origins *= bool(train.labels_from or test.labels_from)
    ignored, lost = train.ignored + test.ignored + unused, train.lost + test.lost
    return Contents(images, [], ignored, notes, lost=lost, labels_from=origins)
