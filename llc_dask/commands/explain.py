"""`explain`: an image beside its evidence for a class, its strange parts, or its tiles."""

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
from ..method.patch_errors import strange_places
from ..options import suggestion
from ..report.explanation import SIDE_PX, SIGNATURE, evidence_figure, strangeness_figure
from ..report.figures import FORMATS
from ..report.tile_map import class_map, value_map
from ..stages.encoding import features_of
from ..storage.location import Location
from ..storage.outputs import check_replaceable
from ..svm.head import Best
from ..svm.novelty import MAX_NOVELTY
from .scoring import score_tiles


def write_explanation(
    model: Model,
    image: str,
    label: str | None,
    out: str,
    tiling: Tiling | None = None,
    novelty: bool = False,
) -> str:
    """Write the picture to `out`, and return what it shows in words."""
    classes, source, target = model.classifier.classes, Location.of(image), Location.of(out)
    if (kind := target.name.lower().rpartition(".")[2]) not in FORMATS:
        raise UserError("--out must end in .png, .svg or .pdf.")
    if label is not None and label not in classes:
        raise UserError(f"The model has no class {label}.{suggestion(label, classes)}")
    if novelty and label is not None:
        raise UserError("--novelty and --label cannot be combined.")
    if novelty := novelty or model.classifier.is_one_class:
        model.classifier.require_novelty()
    check_replaceable(target, SIGNATURE.encode(), at_end=kind == "pdf")
    try:
        (data,) = read_images([image_file(image, source, source.info() or "no such file")])
        if isinstance(data, UnreadableImage):
            raise data
        if tiling:
            picture, findings, key = _of_tiles(model, data, label, novelty, tiling, kind)
        else:
            picture, findings, key = _of_patches(model, data, label, novelty, kind)
    except UnreadableImage as error:
        raise UserError(f"Cannot read {image}: {error}.") from None
    target.write_bytes(picture)
    return f"{findings}.\nIn {out}, {key}."


def _of_patches(
    model: Model, data: bytes, label: str | None, novelty: bool, kind: str
) -> tuple[bytes, str, str]:
    head, features = model.classifier, features_of([ImageInMemory.of("", data)], model.embedding)
    for reason in features.unreadable.values():
        raise UnreadableImage(reason)
    best = Best.of(assessed := features.batches().assess(head), head.link)
    pixels = decode(data, longest_side=SIDE_PX, colour=True, ranges=model.embedding.ranges)
    is_novel, scores = best.novelty[0] > MAX_NOVELTY and not features.is_blank[0], assessed[0, :-1]
    if novelty or (is_novel and label is None):
        title = f"Novelty {best.novelty[0]:.4f}" + ", so it gets no class" * int(is_novel)
        picture = strangeness_figure(pixels, strange_places(model.embedding, data), title, kind)
        return picture, title, "red is where the words reconstruct the image worst"

    number = int(best.classes[0, 0]) if label is None else head.classes.index(label)
    name, evidence = head.classes[number], explain(model, data, number)
    if features.is_blank[0]:
        verdict = "the image is blank, so it gets no class"
    elif is_novel:
        verdict = "the image is too novel to get a class"
    elif head.has_probabilities:
        verdict = f"probability {head.probabilities(assessed)[0, number]:.1%}"
    else:
        verdict = "this model gives no probabilities"
    title = f"{name}: score {scores[number]:.2f}, {verdict}"
    return (
        evidence_figure(pixels, evidence, title, kind),
        f"{name} scores {scores[number]:.4f}: {evidence.shares.sum():+.4f} from the patches, and "
        f"{evidence.constant:+.4f} from its bias; {verdict}",
        "red speaks for the class and blue against it",
    )


def _of_tiles(
    model: Model, data: bytes, label: str | None, novelty: bool, tiling: Tiling, kind: str
) -> tuple[bytes, str, str]:
    classes = model.classifier.classes
    if label is not None and not (novelty or model.classifier.has_probabilities):
        raise UserError(model.classifier.why_no_probabilities)
    whole, top = read_whole(data, model.embedding.ranges), 1 if label is None else len(classes)
    tiles = tiling.tiles(Region(0, 0, *whole.upright_size))
    with Threads().as_current():
        errors, best, *_ = score_tiles(model, whole, tiles, top)
    for error in set(errors) - {"", BLANK}:
        raise UnreadableImage(error)
    regions, blank = np.array(tiles), np.array(errors) == BLANK
    pixels = decode(whole.reduced(SIDE_PX), longest_side=SIDE_PX, colour=True)
    novel = (best.novelty > MAX_NOVELTY) & ~blank
    is_named = ~(blank | novel)
    names = np.array(best.names(classes), object)
    counts = Counter(names[is_named]).most_common()
    found = [f"{name or 'no label'} {count:,}" for name, count in counts]
    found += [
        f"{one.sum():,} {word}" for word, one in (("novel", novel), ("blank", blank)) if one.any()
    ]
    findings = f"Of {len(tiles):,} tiles: {some_of(found, 20)}"
    if novelty:
        # Ordinary tiles have any novelty, so only its last tenth is coloured.
        picture = value_map(pixels, regions, "Novelty", best.novelty * ~blank, 0.9, kind)
        return picture, findings, "red is novel"
    if label is None:
        strengths = np.nan_to_num(best.probabilities[:, 0], nan=1) * (is_named & (names != ""))
        picture = class_map(pixels, regions, classes, best.classes[:, 0], strengths, kind)
        return picture, findings, "each tile has its class's colour, paler where it is unsure"
    chances = best.probabilities[best.classes == classes.index(label)] * is_named
    picture = value_map(pixels, regions, f"Probability of {label}", chances, 0, kind)
    return picture, findings, f"red is {label}"
