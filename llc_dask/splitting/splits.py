"""Which images train, and which are tested.

Images are ranked by a hash of the seed, the split's index and their path. In each class, training
takes from the front and testing from the back, and an image takes its whole unit with it. So a
split does not depend on the order of a listing, an added image moves few others, and a smaller
training set lies within a larger one.

With several labels to an image, those with the rarest labels are placed first, as in iterative
stratification (Sechidis, Tsoumakas and Vlahavas, 2011).
"""

import hashlib
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from ..datasets.files import HOW_TO_INSPECT, ImageFile, some_of
from ..datasets.names import is_container
from ..datasets.targets import Targets
from ..errors import UserError
from .folds import NO_FOLD, assign_folds, enough_of
from .relations import Relations, Ties

DEFAULT_TEST_FRACTION = 0.3
MAX_LOST_FRACTION = 0.1
_LEAST_OF_A_LONE_CLASS = 5  # with fewer, nothing can be said of how much its images vary
_GO_ON = "Pass --allow-lost-images to go on without them."


class Protocol(NamedTuple):
    """How images are divided."""

    train_per_class: int | None = None
    test_per_class: int | None = None
    test_fraction: float | None = None  # with 0, every image trains, whatever its side
    folds: int | None = None  # these too pool the sides
    seed: int = 0
    allow_lost: bool = False  # whether to go on without a class, or over a tenth of the images
    trained: tuple[str, ...] = ()  # a saved model's classes; if given, nothing trains
    is_multilabel: bool = False  # whether that model gives several labels


@dataclass(frozen=True)
class Split:
    """One division of the readable images. Each tuple is sorted."""

    classes: tuple[str, ...]  # those with a training image
    train: tuple[ImageFile, ...]
    test: tuple[ImageFile, ...]
    validation: tuple[ImageFile, ...]
    unscored: tuple[tuple[str, str], ...]  # held-out images that are not scored, and the reason


def draw_split(
    images: Sequence[ImageFile], protocol: Protocol, relations: Relations, index: int = 0
) -> Split:
    """Divide those `images` that have no `problem`. Sides that they carry are kept.

    With folds, `index` is the one to test, and the index after the last trains on all.
    """
    if protocol.trained:
        return _all_to_test(images, protocol)
    has_sides = protocol.test_fraction != 0 and not protocol.folds and any(i.side for i in images)
    _check_possible(images, protocol, has_sides)
    ranked = _ranked(images, protocol.seed, 0 if protocol.folds else index)
    if (targets := Targets.of_images(ranked)).is_multilabel:
        sizes = np.sort(np.append(targets.sizes, len(ranked))[targets.numbers], axis=1)
        ranked = [ranked[n] for n in np.lexsort(sizes.T[1::-1])]  # by the rarest two
    tests_nothing = protocol.test_fraction == 0 or index == protocol.folds
    unscored: dict[str, str] = {}
    if tests_nothing:
        sides = ["train"] * len(ranked)
    elif has_sides:
        sides = [image.side or "train" for image in ranked]
    elif protocol.folds:
        sides = _sides_by_fold(ranked, relations, protocol.folds, index, unscored)
    else:
        sides = _sides_at_random(ranked, relations, protocol)
    train, test, validation = (
        [image for image, side in zip(ranked, sides, strict=True) if side == wanted]
        for wanted in ("train", "test", "val")
    )
    train = _first_of_each_class(train, protocol.train_per_class)
    test = _first_of_each_class(reversed(test), protocol.test_per_class)

    classes = {label for image in train for label in image.labels}
    trained = relations.ties((image.path for image in train), "training")
    tested = relations.ties((image.path for image in test), "test")
    # A lone class is judged by how well it tells the others' images from its own.
    scored = None if targets.is_multilabel or len(classes) == 1 else classes
    left_out = _unscored(test, scored, trained)
    if len(left_out) == len(test) and not tests_nothing:
        reasons = some_of((f"{path} ({reason})" for path, reason in left_out.items()), most=2)
        raise UserError(
            f"No test image is left to score{f', of {len(test)}: {reasons}' if test else ''}. "
            f"Add images{' in other groups' * bool(relations.groups)}, or train without a score "
            "with --test-fraction 0."
        )
    unscored |= left_out | _unscored(validation, scored, trained, tested)
    test, validation = (
        [image for image in side if image.path not in unscored]
        for side in (test, _first_of_each_class(validation, None))
    )
    return Split(
        tuple(sorted(classes)), tuple(train), tuple(test), tuple(validation), (*unscored.items(),)
    )


def _all_to_test(images: Sequence[ImageFile], protocol: Protocol) -> Split:
    if not protocol.allow_lost:
        check_losses({image.path: image.problem for image in images if image.problem}, len(images))
    if not protocol.is_multilabel and any(image.is_multilabel for image in images[:1]):
        raise UserError("These images have several labels each, and the model gives one class.")
    test = sorted((image for image in images if not image.problem), key=attrgetter("path"))
    is_open = protocol.is_multilabel or len(protocol.trained) == 1
    unscored = _unscored(test, None if is_open else set(protocol.trained))
    if len(unscored) == len(test):
        raise UserError(
            f"No image is of a class that the model has. It has {some_of(protocol.trained, 10)}, "
            f"and the images have {_counts(_sizes(test)) or 'none'}."
        )
    scored = tuple(image for image in test if image.path not in unscored)
    return Split(protocol.trained, (), scored, (), (*unscored.items(),))


def _ranked(images: Sequence[ImageFile], seed: int, index: int) -> list[ImageFile]:
    def rank(image: ImageFile) -> bytes:
        # A copy through macOS may decompose the accents in a name.
        text = f"{seed}/{index}/{unicodedata.normalize('NFC', image.path)}"
        return hashlib.sha256(text.encode("utf-8", "surrogateescape")).digest()

    return sorted((image for image in images if not image.problem), key=rank)


def _sides_at_random(
    ranked: Sequence[ImageFile], relations: Relations, protocol: Protocol
) -> list[str]:
    """Each unit in turn trains if that brings its classes nearer to their share."""
    sizes, is_multilabel = _sizes(ranked), any(image.is_multilabel for image in ranked[:1])
    wanted = {label: _training_count(size, protocol) for label, size in sizes.items()}
    enough = {label: min(enough_of(size), wanted[label]) for label, size in sizes.items()}
    lacking, undecided, trained, tested = dict(wanted), dict(sizes), set[str](), set[str]()

    def decide(unit: Mapping[str, int]) -> str:
        gain, is_first, is_last = 0.0, False, False
        for label, count in unit.items():
            if protocol.train_per_class:  # a unit's surplus goes unused
                gain += lacking[label] > 0
            elif is_multilabel:  # both sides fill in step, to leave every label room
                still_to_come = (undecided[label] - count) * wanted[label] / sizes[label]
                gain += (lacking[label] - still_to_come - count / 2) / sizes[label]
            else:
                gain += (abs(lacking[label]) - abs(lacking[label] - count)) / sizes[label]
            undecided[label] -= count
            # With several labels, the commonest must not decide for the rare ones.
            is_first |= label not in trained and not (is_multilabel and undecided[label])
            is_last |= label not in tested and not undecided[label]
        if not is_first and (is_last or gain <= 0):
            tested.update(unit)
            return "test"
        trained.update(unit)
        for label, count in unit.items():
            lacking[label] -= count
        return "train"

    units: dict[str, Counter[str]] = defaultdict(Counter)
    for image in ranked:
        if name := relations.units.get(image.path):
            units[name].update(_strata(image))
    # A unit that leaves too little of a class to train on goes first, and so trains.
    decided = {
        name: decide(unit)
        for name, unit in units.items()
        if any(sizes[label] - count < enough[label] for label, count in unit.items())
    }
    sides = []
    for image in ranked:
        if (name := relations.units.get(image.path)) and name not in decided:
            decided[name] = decide(units[name])
        sides.append(decided[name] if name else decide(dict.fromkeys(_strata(image), 1)))
    return sides


def _sides_by_fold(
    ranked: Sequence[ImageFile],
    relations: Relations,
    count: int,
    tested: int,
    unscored: dict[str, str],
) -> list[str]:
    units = [relations.unit_of(image.path) for image in ranked]
    folds = assign_folds(units, Targets.of_images(ranked), count).tolist()
    if (filled := len(set(folds) - {NO_FOLD})) < count:
        raise UserError(
            f"--folds {count} is too many: the images, or their groups, fill only {filled}. "
            "A class needs two of them, to train on one while the other is tested."
        )
    for image, fold in zip(ranked, folds, strict=True):
        if fold == NO_FOLD:
            unscored[image.path] = (
                "always trained on, or a class would have too few training images"
            )
    return ["test" if fold == tested else "train" for fold in folds]


def _first_of_each_class(images: Iterable[ImageFile], most: int | None) -> list[ImageFile]:
    """Sorted by path. An image is kept if any of its labels has room for it."""
    kept, counts = [], Counter[str]()
    for image in images:
        if not most or any(counts[label] < most for label in _strata(image)):
            counts.update(_strata(image) if most else ())
            kept.append(image)
    return sorted(kept, key=attrgetter("path"))


def _strata(image: ImageFile) -> tuple[str, ...]:
    """Images that have no label are divided like a class."""
    return image.labels or ("",)


def _sizes(images: Iterable[ImageFile]) -> Counter[str]:
    return Counter(label for image in images for label in _strata(image))


def _training_count(size: int, protocol: Protocol) -> int:
    """A class of two or more has an image on each side."""
    tested = int(size * (protocol.test_fraction or DEFAULT_TEST_FRACTION) + 0.5)
    return max(1, min(protocol.train_per_class or size - tested, size - 1))


def _unscored(
    images: Sequence[ImageFile], classes: set[str] | None, *sides: Ties
) -> dict[str, str]:
    reasons = {}
    for image in images:
        if classes is not None and image.label not in classes:
            reasons[image.path] = f"the class {image.label} has no training image"
        for ties in reversed(sides):
            if reason := ties.reason(image.path):
                reasons[image.path] = reason
    return reasons


def _check_possible(images: Sequence[ImageFile], protocol: Protocol, has_sides: bool) -> None:
    if has_sides and protocol.test_fraction is not None:
        raise UserError("The images come with their own split, so --test-fraction can only be 0.")
    trainable = [i for i in images if i.side in (None, "train")] if has_sides else images
    listed, readable = _sizes(trainable), _sizes(i for i in trainable if not i.problem)
    del listed[""], readable[""]
    if len(listed) < (1 if any(image.is_multilabel for image in images[:1]) else 2):
        _check_lone_class(listed)
    if not protocol.allow_lost:
        lost = {image.path: image.problem for image in images if image.problem}
        _check_no_class_is_lost(lost, listed, readable)
        check_losses(lost, len(images))
    if len(readable) < min(len(listed), 2):
        found = f"only one class has any: {_counts(readable)}" if readable else "none has any"
        raise UserError(f"Training needs readable images, but {found}. {HOW_TO_INSPECT}")
    if (wanted := protocol.train_per_class) and not has_sides:
        _check_class_sizes(listed, wanted, protocol.test_fraction, "images", "")
        if not protocol.allow_lost:
            _check_class_sizes(readable, wanted, protocol.test_fraction, "readable images", _GO_ON)


def _check_lone_class(listed: Counter[str]) -> None:
    if not listed:
        raise UserError(f"No training image has a label. {HOW_TO_INSPECT}")
    if is_container(min(listed)):
        fault = "its name is only that of a folder of images, so the labels may be elsewhere"
    elif listed.total() < _LEAST_OF_A_LONE_CLASS:
        fault = f"a model of one class needs {_LEAST_OF_A_LONE_CLASS} images"
    else:
        return
    raise UserError(f"Only one class has images: {_counts(listed)}, and {fault}. {HOW_TO_INSPECT}")


def check_losses(lost: Mapping[str, str], count: int) -> None:
    """Refuse to go on without many of `count` images. `lost` has their reasons, by path."""
    if len(lost) > MAX_LOST_FRACTION * count:
        raise UserError(
            f"{len(lost)} of {count} images could not be read, which is more than a tenth: "
            f"{_examples(lost)}. {_GO_ON}"
        )


def _check_no_class_is_lost(
    lost: Mapping[str, str], listed: Counter[str], readable: Counter[str]
) -> None:
    if emptied := {label: size for label, size in listed.items() if label not in readable}:
        raise UserError(
            "These classes have nothing to train on, since none of their images could be read: "
            f"{_counts(emptied)}. Unreadable: {_examples(lost)}. {_GO_ON}"
        )


def _examples(lost: Mapping[str, str]) -> str:
    return some_of((f"{path} ({reason})" for path, reason in sorted(lost.items())), most=3)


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
