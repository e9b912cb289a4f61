"""An 8-bit image of any mode to opaque sRGB or grey."""

import io
import itertools
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms, ImageStat

# Makers' sRGB profiles differ from each other by up to this many levels.
_SAME_COLOUR = 4
# Ink lighter than this, on average, would be lost on white.
_LIGHT_INK = 220


def flattened(image: Image.Image, mode: str, profile: bytes | None) -> Image.Image:
    """The image in `mode`, "L" or "RGB", and on a plain ground if it has transparency."""
    if not image.has_transparency_data:
        return _converted(image, mode, profile)
    if image.mode not in ("LA", "RGBA"):
        image = image.convert("LA" if image.mode in ("L", "La") else "RGBA")
    ink, alpha = _converted(image, mode, profile), image.getchannel("A")
    page = Image.new(mode, image.size, _ground_for(image, alpha))
    page.paste(ink, mask=alpha)
    return page


@lru_cache(maxsize=16)
def transform_to_srgb(profile: bytes | None, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None if the colours stay as they are: the profile is absent, unusable or as good as sRGB."""
    if not profile:
        return None
    try:
        transform = ImageCms.buildTransform(
            io.BytesIO(profile),
            ImageCms.createProfile("sRGB"),
            mode,
            "RGB",
            flags=ImageCms.Flags.BLACKPOINTCOMPENSATION,
        )
    except ImageCms.PyCMSError:
        return None
    # Judged by its effect, since a profile's name may be anything.
    colours = np.array([list(itertools.product(range(0, 256, 51), repeat=3))], np.uint8)
    chart = Image.fromarray(colours).convert(mode)
    change = np.asarray(transform.apply(chart), int) - np.asarray(chart.convert("RGB"))
    return transform if np.abs(change).max() > _SAME_COLOUR else None


def _converted(image: Image.Image, mode: str, profile: bytes | None) -> Image.Image:
    stored = "CMYK" if image.mode == "CMYK" else "L" if image.mode in ("L", "LA") else "RGB"
    if image.mode == "LAB":
        image = image.convert("RGB")
    elif transform := transform_to_srgb(profile, stored):
        image = transform.apply(image.convert(stored))
    return image if image.mode == mode else image.convert(mode)


def _ground_for(image: Image.Image, alpha: Image.Image) -> str:
    if alpha.getextrema()[0] == 255 or not alpha.getbbox():
        return "white"
    lightness = ImageStat.Stat(image.convert("L"), mask=alpha).mean[0]
    return "black" if lightness > _LIGHT_INK else "white"
