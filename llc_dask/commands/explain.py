"""`explain`: a picture of the evidence for a class, laid over the image."""

import io

import cv2
import numpy as np
from PIL import Image, PngImagePlugin

from ..errors import UserError
from ..images.decoding import UnreadableImage, decode
from ..images.files import image_file, read_images
from ..method.evidence import Evidence, explain
from ..method.model import Model
from ..options import suggestion
from ..storage.location import Location
from ..storage.outputs import check_replaceable

_SIDE_PX = 800
_FOR, _AGAINST = (230, 70, 20), (30, 110, 230)  # orange and blue, which colour-blind eyes can tell
_SIGNATURE = "llc-dask explain"


def write_explanation(model: Model, image: str, label: str | None, out: str) -> str:
    """Write the picture to `out`, and return what it shows in words."""
    classes = model.classifier.classes
    source, target = Location.of(image), Location.of(out)
    if not target.name.lower().endswith(".png"):
        raise UserError("--out must end in .png.")
    if label is not None and label not in classes:
        raise UserError(f"The model has no class {label}.{suggestion(label, classes)}")
    check_replaceable(target, _SIGNATURE.encode())
    try:
        (data,) = read_images([image_file(image, source, source.info() or "no such file")])
        if isinstance(data, UnreadableImage):
            raise data
        scores = model.scores(data)
    except UnreadableImage as error:
        raise UserError(f"Cannot read {image}: {error}.") from None

    number = int(scores.argmax()) if label is None else classes.index(label)
    evidence = explain(model, data, number)
    picture = overlay(decode(data, longest_side=_SIDE_PX, ranges=model.embedding.ranges), evidence)
    notes, file = PngImagePlugin.PngInfo(), io.BytesIO()
    notes.add_text("Software", _SIGNATURE)
    Image.fromarray(picture).save(file, "PNG", pnginfo=notes)
    target.write_bytes(file.getvalue())
    return (
        f"{classes[number]} scores {scores[number]:.4f}: {evidence.shares.sum():+.4f} from "
        f"the patches, and {evidence.constant:+.4f} from its bias.\n"
        f"In {out}, orange speaks for the class and blue against it."
    )


def overlay(grey: np.ndarray, evidence: Evidence) -> np.ndarray:
    """The image (H, W), enlarged and tinted by the evidence, as RGB."""
    zoom = _SIDE_PX / max(grey.shape)
    height, width = (max(1, round(side * zoom)) for side in grey.shape)
    page = 70 + 0.7 * cv2.resize(grey, (width, height), interpolation=cv2.INTER_CUBIC)[..., None]
    heat = cv2.GaussianBlur(evidence_map(evidence, height, width), (0, 0), _SIDE_PX / 160)
    strength = np.abs(heat) / max(float(np.quantile(np.abs(heat), 0.995)), 1e-30)
    opacity = 0.8 * strength.clip(0, 1)[..., None]
    tint = np.where(heat[..., None] > 0, _FOR, _AGAINST)
    return ((1 - opacity) * page + opacity * tint).round().astype(np.uint8)


def evidence_map(evidence: Evidence, height: int, width: int) -> np.ndarray:
    """Each patch's share spread evenly over its pixels, so the map sums to the shares."""
    limits = np.array([width, height])
    starts = np.floor(evidence.boxes[:, :2] * limits).clip(0, limits - 1).astype(int)
    ends = np.ceil(evidence.boxes[:, 2:] * limits).clip(starts + 1, limits).astype(int)
    density = evidence.shares / (ends - starts).prod(axis=1)
    # A box is marked at its four corners, and summing down and across fills it in.
    corners = np.zeros((height + 1, width + 1))
    for rows, row_sign in ((starts[:, 1], 1), (ends[:, 1], -1)):
        for columns, column_sign in ((starts[:, 0], 1), (ends[:, 0], -1)):
            np.add.at(corners, (rows, columns), row_sign * column_sign * density)
    return corners.cumsum(axis=0).cumsum(axis=1)[:height, :width]
