"""The confusion matrix as pictures: a pixel to a cell for the page, and a figure for papers.

Both are drawn as amounts of one ink, which a palette then colours.
"""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

MOST_CLASSES_WITH_COUNTS = 24
DARK = 140  # above this much ink, a count is written in white
_PALETTE = np.column_stack(
    [
        np.interp(range(256), [0, 128, 255], c)
        for c in ([255, 84, 8], [255, 150, 40], [255, 205, 96])
    ]
).astype(np.uint8)
_MATRIX_PX = 1600
_LONGEST_LABEL = 28
_TITLE_PX = 40
_LEAST_FONT_PX = 12


def ink_of(confusion: np.ndarray) -> np.ndarray:
    """From 0 to 255: the root of each cell's share of its row, so that rare mistakes show."""
    shares = confusion / confusion.sum(axis=1, keepdims=True).clip(1)
    return np.ceil(255 * np.sqrt(shares)).astype(np.uint8)


def cells_png(confusion: np.ndarray) -> bytes:
    return _png(Image.fromarray(ink_of(confusion)))


def scale_png() -> bytes:
    return _png(Image.fromarray(np.arange(256, dtype=np.uint8)[None]))


def figure_label(name: str, number: int) -> str:
    """The font has only ASCII, so other names give way to their numbers in the page's table.

    >>> figure_label("cat", 1), figure_label("猫", 2)
    ('cat', '#2')
    """
    if not (name.isascii() and name.isprintable()):
        return f"#{number}"
    return name if len(name) <= _LONGEST_LABEL else f"{name[: _LONGEST_LABEL - 8]}... #{number}"


def figure_png(confusion: np.ndarray, classes: Sequence[str]) -> bytes:
    count, ink = len(classes), ink_of(confusion)
    # A cell grows to hold its label, for as many classes as Caltech-256 has.
    cell = min(max(_MATRIX_PX // count, min(_LEAST_FONT_PX, 2 * _MATRIX_PX // count), 1), 360)
    side, font = cell * count, ImageFont.load_default(min(max(cell - 2, _LEAST_FONT_PX), 36))
    names = [figure_label(name, number) for number, name in enumerate(classes, start=1)]
    labels = _labels(names, cell, font)
    left, top = 2 * _TITLE_PX + labels.width, _TITLE_PX

    figure = Image.new("L", (left + side + 260, top + side + left))
    figure.paste(Image.fromarray(ink).resize((side, side), Image.Resampling.NEAREST), (left, top))
    figure.paste(labels, (left - labels.width, top))
    figure.paste(labels.rotate(90, expand=True), (left, top + side))
    figure.paste(_title("True class", side).rotate(90, expand=True), (0, top))
    figure.paste(_title("Predicted class", side), (left, top + side + labels.width))
    draw = ImageDraw.Draw(figure)
    draw.rectangle((left - 1, top - 1, left + side, top + side), outline=255)
    if count <= MOST_CLASSES_WITH_COUNTS:
        for row, column in np.argwhere(confusion).tolist():
            centre = left + (column + 0.5) * cell, top + (row + 0.5) * cell
            shade = 0 if ink[row, column] > DARK else 255
            draw.text(centre, str(confusion[row, column]), shade, font, anchor="mm")
    figure.paste(_colour_bar(side), (left + side + 40, 0))
    return _png(figure)


def _labels(
    names: Sequence[str], cell: int, font: ImageFont.FreeTypeFont | ImageFont.ImageFont
) -> Image.Image:
    """Each row's name, or every few rows' where they would overlap."""
    width = round(max(map(font.getlength, names))) + 16
    margin = Image.new("L", (width, cell * len(names)))
    draw = ImageDraw.Draw(margin)
    for row in range(0, len(names), -(-_LEAST_FONT_PX // cell)):
        draw.text((width - 10, max((row + 0.5) * cell, 7)), names[row], 255, font, anchor="rm")
    return margin


def _colour_bar(height: int) -> Image.Image:
    bar, font = Image.new("L", (220, height + 2 * _TITLE_PX)), ImageFont.load_default(32)
    bar.paste(Image.linear_gradient("L").rotate(180).resize((36, height)), (0, _TITLE_PX))
    draw = ImageDraw.Draw(bar)
    draw.rectangle((0, _TITLE_PX - 1, 36, _TITLE_PX + height), outline=255)
    for share in (0, 0.01, 0.05, 0.1, 0.25, 0.5, 1):
        place = 48, _TITLE_PX + height * (1 - share**0.5)
        draw.text(place, f"{share:.0%}", 255, font, anchor="lm")
    bar.paste(_title("Share of the true class", height).rotate(90, expand=True), (140, _TITLE_PX))
    return bar


def _title(text: str, width: int) -> Image.Image:
    line, font = Image.new("L", (width, 2 * _TITLE_PX)), ImageFont.load_default(_TITLE_PX)
    ImageDraw.Draw(line).text((width / 2, _TITLE_PX), text, 255, font, anchor="mm")
    return line


def _png(ink: Image.Image) -> bytes:
    ink.putpalette(_PALETTE.tobytes())
    file = io.BytesIO()
    ink.save(file, "PNG", dpi=(300, 300), compress_level=3)
    return file.getvalue()
