"""`explain`: an image, and beside it the evidence for a class."""

from ..errors import UserError
from ..images.decoding import UnreadableImage, decode, read_pictures
from ..images.files import image_file, read_images
from ..images.survey import is_blank
from ..method.evidence import explain
from ..method.model import Model
from ..options import suggestion
from ..report.explanation import SIDE_PX, SIGNATURE, evidence_figure
from ..report.figures import FORMATS
from ..storage.location import Location
from ..storage.outputs import check_replaceable


def write_explanation(model: Model, image: str, label: str | None, out: str) -> str:
    """Write the picture to `out`, and return what it shows in words."""
    head, ranges = model.classifier, model.embedding.ranges
    source, target = Location.of(image), Location.of(out)
    if (kind := target.name.lower().rpartition(".")[2]) not in FORMATS:
        raise UserError("--out must end in .png, .svg or .pdf.")
    if label is not None and label not in head.classes:
        raise UserError(f"The model has no class {label}.{suggestion(label, head.classes)}")
    check_replaceable(target, SIGNATURE.encode(), at_end=kind == "pdf")
    try:
        (data,) = read_images([image_file(image, source, source.info() or "no such file")])
        if isinstance(data, UnreadableImage):
            raise data
        scores = model.scores(data)
    except UnreadableImage as error:
        raise UserError(f"Cannot read {image}: {error}.") from None

    number = int(scores.argmax()) if label is None else head.classes.index(label)
    name, evidence = head.classes[number], explain(model, data, number)
    if is_blank(read_pictures(data, model.settings.decodings, ranges)):
        verdict = "the image is blank, so it gets no class"
    elif head.temperature:
        verdict = f"probability {head.probabilities(scores)[number]:.1%}"
    else:
        verdict = "this model gives no probabilities"
    pixels = decode(data, longest_side=SIDE_PX, colour=True, ranges=ranges)
    title = f"{name}: score {scores[number]:.2f}, {verdict}"
    target.write_bytes(evidence_figure(pixels, evidence, title, kind))
    return (
        f"{name} scores {scores[number]:.4f}: {evidence.shares.sum():+.4f} from the patches, and "
        f"{evidence.constant:+.4f} from its bias; {verdict}.\n"
        f"In {out}, red speaks for the class and blue against it."
    )
