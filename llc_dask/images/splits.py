"""Which images train, and which are tested.

Within a class, images are ranked by a hash of the seed, the split's index and their path.
Training takes from the front and testing from the back. So a split depends on neither the
order of a listing nor the pixels, an added image moves few others, and a smaller training
set lies within a larger one.
"""

import hashlib
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..errors import UserError
from .files import ImageFile, some_of

DEFAULT_TEST_FRACTION = 0.3
MAX_LOST_FRACTION = 0.1
_GO_ON = "Pass --allow-lost-images to go on without them."


@dataclass(frozen=True)
class Split:
    """One division of the readable images. Each tuple is sorted."""

    classes: tuple[str, ...]  # those with a training image
    train: tuple[ImageFile, ...]
    test: tuple[ImageFile, ...]
    unscored: tuple[tuple[str, str], ...]  # test images left out: the path, and the reason


def check_split_possible(
    images: Sequence[ImageFile],
    *,
    train_per_class: int | None,
    test_per_class: int | None,
    test_fraction: float | None,
    seed: int = 0,
    index: int = 0,
    allow_lost: bool = False,
) -> None:
    """Raise any refusal of `draw_split` that does not need the images to be read."""
    draw_split(
        images,
        {image.path: image.path for image in images if not image.problem},
        train_per_class=train_per_class,
        test_per_class=test_per_class,
        test_fraction=test_fraction,
        seed=seed,
        index=index,
        allow_lost=allow_lost,
    )


def draw_split(
    images: Sequence[ImageFile],
    content_hashes: Mapping[str, str],
    *,
    train_per_class: int | None,
    test_per_class: int | None,
    test_fraction: float | None,
    seed: int,
    index: int,
    allow_lost: bool,
) -> Split:
    """Divide the images that could be read.

    Parameters
    ----------
    images
        All images, the lost ones too. Sides that they carry are kept.
    content_hashes
        A hash of the bytes of each image that could be read, by path.
    train_per_class, test_per_class
        How many images of a class to train on, and the most to test.
    test_fraction
        The share of each class to test. With 0, every image trains, whatever its side.
    allow_lost
        Whether to go on when a class, or over a tenth of the images, could not be read.
    """
    has_sides = test_fraction != 0 and any(image.side for image in images)
    if has_sides and test_fraction is not None:
        raise UserError("The images come with their own split, so --test-fraction can only be 0.")
    trainable = [image for image in images if not (has_sides and image.side == "test")]
    listed = Counter(image.label for image in trainable)
    readable = Counter(image.label for image in trainable if image.path in content_hashes)
    _check_two_classes(listed, "images")
    if not allow_lost:
        _check_losses(images, content_hashes, listed, readable)
    _check_two_classes(readable, "readable images")
    if train_per_class is not None and not has_sides:
        _check_class_sizes(listed, train_per_class, test_fraction, "images", "")
        if not allow_lost:
            _check_class_sizes(readable, train_per_class, test_fraction, "readable images", _GO_ON)

    train: list[ImageFile] = []
    test: list[ImageFile] = []
    for ranked in _ranked_classes([i for i in images if i.path in content_hashes], seed, index):
        if has_sides:
            front = [image for image in ranked if image.side != "test"]
            back = [image for image in ranked if image.side == "test"]
        else:
            cut = _training_count(len(ranked), train_per_class, test_fraction)
            front, back = ranked[:cut], ranked[cut:]
        train += front[:train_per_class]
        test += back[::-1][:test_per_class]
    train.sort(key=lambda image: image.path)
    test.sort(key=lambda image: image.path)

    unscored = _unscored(train, test, content_hashes)
    if len(unscored) == len(test) and test_fraction != 0:
        reasons = some_of((f"{path} ({reason})" for path, reason in unscored.items()), most=2)
        raise UserError(
            f"No test image is left to score{f', of {len(test)}: {reasons}' if test else ''}. "
            "Add images, or train without a score with --test-fraction 0."
        )
    return Split(
        classes=tuple(sorted({image.label for image in train})),
        train=tuple(train),
        test=tuple(image for image in test if image.path not in unscored),
        unscored=tuple(unscored.items()),
    )


def _ranked_classes(images: list[ImageFile], seed: int, index: int) -> list[list[ImageFile]]:
    def rank(image: ImageFile) -> tuple[bytes, str]:
        # A copy through macOS may decompose the accents in a name.
        text = f"{seed}/{index}/{unicodedata.normalize('NFC', image.path)}"
        return hashlib.sha256(text.encode("utf-8", "surrogateescape")).digest(), image.path

    classes = defaultdict(list)
    for image in images:
        classes[image.label].append(image)
    return [sorted(members, key=rank) for members in classes.values()]


def _training_count(size: int, train_per_class: int | None, test_fraction: float | None) -> int:
    """Unless nothing is to be tested, a class of two or more has an image on each side."""
    if test_fraction == 0:
        return size
    if test_fraction is None and train_per_class is not None:
        wanted = train_per_class
    else:
        wanted = size - int(size * (test_fraction or DEFAULT_TEST_FRACTION) + 0.5)
    return max(1, min(wanted, size - 1))


def _unscored(
    train: list[ImageFile], test: list[ImageFile], content_hashes: Mapping[str, str]
) -> dict[str, str]:
    classes = {image.label for image in train}
    twins = {content_hashes[image.path]: image.path for image in train}
    reasons = {}
    for image in test:
        if twin := twins.get(content_hashes[image.path]):
            reasons[image.path] = f"same bytes as the training image {twin}"
        elif image.label not in classes:
            reasons[image.path] = f"the class {image.label} has no training image"
    return reasons


def _check_two_classes(sizes: Counter[str], what: str) -> None:
    if len(sizes) < 2:
        found = f"only one class has {what}: {_counts(sizes)}" if sizes else f"none has {what}"
        raise UserError(f"Training needs at least two classes, but {found}.")


def _check_losses(
    images: Sequence[ImageFile],
    content_hashes: Mapping[str, str],
    listed: Counter[str],
    readable: Counter[str],
) -> None:
    lost = sorted((i for i in images if i.path not in content_hashes), key=lambda i: i.path)
    examples = some_of((f"{i.path} ({i.problem})" if i.problem else i.path for i in lost), most=3)
    if emptied := {label: size for label, size in listed.items() if label not in readable}:
        raise UserError(
            "These classes have nothing to train on, since none of their images could be read: "
            f"{_counts(emptied)}. Unreadable: {examples}. {_GO_ON}"
        )
    if len(lost) > MAX_LOST_FRACTION * len(images):
        raise UserError(
            f"{len(lost)} of {len(images)} images could not be read, which is more than a tenth: "
            f"{examples}. {_GO_ON}"
        )


def _check_class_sizes(
    sizes: Counter[str], train_per_class: int, test_fraction: float | None, what: str, remedy: str
) -> None:
    needed = train_per_class + (test_fraction != 0)
    if small := {label: size for label, size in sizes.items() if size < needed}:
        raise UserError(
            f"--train-per-class {train_per_class} needs {needed} {what} in each class"
            f"{', to leave one to test' if test_fraction != 0 else ''}, but these have fewer: "
            f"{_counts(small)}. {remedy or 'Lower it, or use --test-fraction.'}"
        )


def _counts(sizes: Mapping[str, int]) -> str:
    smallest_first = sorted(sizes, key=lambda label: (sizes[label], label))
    return some_of((f"{label} ({sizes[label]})" for label in smallest_first), most=10)
