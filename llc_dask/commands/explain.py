"""`explain`: an image, and beside it the evidence for a class, or the classes of its tiles."""

from collections import Counter

import numpy as np

from ..cluster.workers import Threads
from ..datasets.files import ImageInMemory, image_file, read_images, some_of
from ..datasets.survey import BLANK
from ..decoding.pictures import UnreadableImage, decode, read_whole
from ..decoding.regions import Region, Tiling
from ..errors import UserError
from ..method.evidence import explain
from ..method.model import Model
from ..options import suggestion
from ..report.explanation import SIDE_PX, SIGNATURE, evidence_figure
from ..report.figures import FORMATS
from ..report.tile_map import class_map, probability_map
from ..stages.encoding import features_of
from ..storage.location import Location
from ..storage.outputs import check_replaceable
from ..svm.head import NO_PROBABILITIES
from .scoring import score_tiles


def write_explanation(
    model: Model, image: str, label: str | None, out: str, tiling: Tiling | None = None
) -> str:
    """Write the picture to `out`, and return what it shows in words."""
    classes, source, target = model.classifier.classes, Location.of(image), Location.of(out)
    if (kind := target.name.lower().rpartition(".")[2]) not in FORMATS:
        raise UserError("--out must end in .png, .svg or .pdf.")
    if label is not None and label not in classes:
        raise UserError(f"The model has no class {label}.{suggestion(label, classes)}")
    check_replaceable(target, SIGNATURE.encode(), at_end=kind == "pdf")
    try:
        (data,) = read_images([image_file(image, source, source.info() or "no such file")])
        if isinstance(data, UnreadableImage):
            raise data
        if tiling:
            picture, findings, key = _of_tiles(model, data, label, tiling, kind)
        else:
            picture, findings, key = _of_patches(model, data, label, kind)
    except UnreadableImage as error:
        raise UserError(f"Cannot read {image}: {error}.") from None
    target.write_bytes(picture)
    return f"{findings}.\nIn {out}, {key}."


def _of_patches(model: Model, data: bytes, label: str | None, kind: str) -> tuple[bytes, str, str]:
    head, features = model.classifier, features_of([ImageInMemory.of("", data)], model.embedding)
    for reason in features.unreadable.values():
        raise UnreadableImage(reason)
    (scores,) = features.batches().apply(head.scores)
    number = int(scores.argmax()) if label is None else head.classes.index(label)
    name, evidence = head.classes[number], explain(model, data, number)
    if features.is_blank[0]:
        verdict = "the image is blank, so it gets no class"
    elif head.temperature:
        verdict = f"probability {head.probabilities(scores)[number]:.1%}"
    else:
        verdict = "this model gives no probabilities"
    pixels = decode(data, longest_side=SIDE_PX, colour=True, ranges=model.embedding.ranges)
    title = f"{name}: score {scores[number]:.2f}, {verdict}"
    return (
        evidence_figure(pixels, evidence, title, kind),
        f"{name} scores {scores[number]:.4f}: {evidence.shares.sum():+.4f} from the patches, and "
        f"{evidence.constant:+.4f} from its bias; {verdict}",
        "red speaks for the class and blue against it",
    )


def _of_tiles(
    model: Model, data: bytes, label: str | None, tiling: Tiling, kind: str
) -> tuple[bytes, str, str]:
    classes = model.classifier.classes
    if label is not None and not model.classifier.temperature:
        raise UserError(NO_PROBABILITIES)
    whole, top = read_whole(data, model.embedding.ranges), 1 if label is None else len(classes)
    tiles = tiling.tiles(Region(0, 0, *whole.upright_size))
    with Threads().as_current():
        errors, best, *_ = score_tiles(model, whole, tiles, top)
    for error in set(errors) - {"", BLANK}:
        raise UnreadableImage(error)
    regions, blank = np.array(tiles), np.array(errors) == BLANK
    pixels = decode(whole.reduced(SIDE_PX), longest_side=SIDE_PX, colour=True)
    winners = best.classes[:, 0]
    counts = Counter(classes[number] for number in winners[~blank]).most_common()
    found = [f"{name} {count:,}" for name, count in counts] + [f"{blank.sum():,} blank"] * int(
        blank.any()
    )
    findings = f"Of {len(tiles):,} tiles: {some_of(found, 20)}"
    if label is None:
        strengths = np.nan_to_num(best.probabilities[:, 0], nan=1) * ~blank
        picture = class_map(pixels, regions, classes, winners, strengths, kind)
        return picture, findings, "each tile has its class's colour, paler where it is unsure"
    chances = best.probabilities[best.classes == classes.index(label)] * ~blank
    return probability_map(pixels, regions, label, chances, kind), findings, f"red is {label}"
