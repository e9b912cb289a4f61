"""Classes that look like accidents. They are merged, left out, named or refused."""

import posixpath
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress

from ..errors import UserError
from .files import BAR, Contents, ImageFile, some_of
from .names import MASK_SUFFIXES

_UNLABELLED = re.compile(
    r"(un(label+ed|sorted|annotated|classified|categori[sz]ed)|(no|not|to)(be)?(label+(ed)?|sort(ed)?))"
    r"(images?|data)?"
)
_DOUBTFUL = re.compile(r"unknown|unsure|todo|masks?|na|nan|none|null|")


def settle_classes(contents: Contents) -> None:
    sizes = Counter(label for image in contents.images for label in image.labels)
    # Two labels may look the same, but encode an accent or a space differently.
    chosen = {_look(label): label for label in sorted(sizes)}
    spellings = defaultdict(list)
    for look, label in chosen.items():
        spellings[_loosely(look)].append(label)
    for labels in (labels for labels in spellings.values() if labels[1:]):
        raise UserError(
            f"The classes {some_of(f'{label!r} ({sizes[label]})' for label in labels)} differ only "
            "in how they are written. Merge them, or give them distinct names."
        )
    letters = {label: re.sub(r"[\W_]", "", label.lower()) for label in sorted(sizes)}
    if unlabelled := [label for label in letters if _UNLABELLED.fullmatch(letters[label])]:
        counts = some_of(f"{label} ({sizes[label]})" for label in unlabelled)
        contents.notes.append(f"Left out as having no label: {counts}. Rename any that is a class.")
    if doubtful := [label for label in letters if _DOUBTFUL.fullmatch(letters[label])]:
        contents.notes.append(f"These are learned as classes like any other: {some_of(doubtful)}.")
    if unlabelled or len(chosen) < len(sizes):
        kept = [image for image in contents.images if set(image.labels).isdisjoint(unlabelled)]
        contents.ignored += len(contents.images) - len(kept)
        spelt = (sorted({chosen[_look(label)] for label in image.labels}) for image in kept)
        pairs = zip(kept, map(BAR.join, spelt), strict=True)
        contents.images = [image.placed(image.path, label, image.side) for image, label in pairs]


def check_for_masks(images: Sequence[ImageFile]) -> None:
    """Refuse a class in which most images have a namesake that may be its mask."""
    stems = Counter(posixpath.splitext(image.path)[0] for image in images)
    sizes, paired = Counter(image.label for image in images), Counter[str]()
    for image in images:
        stem, suffix = posixpath.splitext(image.path)
        paired[image.label] += stems[stem] > 1 and suffix.lower() in MASK_SUFFIXES
        if 4 * paired[image.label] > sizes[image.label]:
            pair = sorted(i.path for i in images if posixpath.splitext(i.path)[0] == stem)
            raise UserError(
                f"Images differ only in their extension, as {' and '.join(pair)} do, so some may "
                "be masks. Move those away."
            )


def _look(label: str) -> str:
    return unicodedata.normalize("NFC", label).replace("\N{NO-BREAK SPACE}", " ")


def _loosely(label: str) -> object:
    """Equal for `Big_Cat` and `big cat`, and for 1 and 01. But `A` and `a` may be two letters."""
    if re.fullmatch(r"[-+]?[\d.]{1,15}", label):
        with suppress(ValueError):
            return float(label)
    return re.sub(r"(?<=\w)[ _-]+(?=\w)", " ", label.strip().casefold()) if label[1:] else label
