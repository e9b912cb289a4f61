import io
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from scipy import sparse

from llc_dask.report.confusion import ink_of
from llc_dask.report.figures import confusion_figure, figure_label
from llc_dask.report.page import figure_files
from tests.report.made_up import outcome_of

TWO = sparse.csr_array([[3, 1], [0, 4]])
NO_FONT = "\U0010fffd"


def texts_in(svg):
    return {element.text for element in ElementTree.fromstring(svg).findall(".//{*}text")}


def test_names_stay_text_in_any_script():
    names = ["$x^$ <b>&", "_猫\x07"]
    files = figure_files(outcome_of(names, [[3, 1], [0, 4]]))
    assert {names[0], r"_猫\x07"} <= texts_in(files["confusion.svg"])
    assert r"_猫\x07: area 0.875" in texts_in(files["curves.svg"])


@pytest.mark.parametrize("name", ["берёза", "猫"])
def test_a_picture_draws_what_the_fonts_cover_and_numbers_the_rest(name):
    numbered = confusion_figure(TWO, ["cat", "#2"], "png")
    assert confusion_figure(TWO, ["cat", NO_FONT], "png") == numbered
    if figure_label(name, 2, needs_fonts=True) != name and name == "猫":
        pytest.skip("no font with Chinese characters is installed")
    # Were it drawn as boxes, it would look the same as any other name of its length.
    other = "ж" * len(name) if name != "猫" else "犬"
    drawn = [confusion_figure(TWO, ["cat", one], "png") for one in (name, other)]
    assert len({numbered, *drawn}) == 3


def test_thousands_of_classes_share_pixels_and_lose_no_mistake():
    confusion = sparse.eye_array(4000, dtype=int, format="lil")
    confusion[3999, 0] = 3
    ink = ink_of(confusion.tocsr())
    assert (ink.shape, ink[-1, 0], np.count_nonzero(ink)) == ((900, 900), 221, 901)
    figure = confusion_figure(confusion.tocsr(), list(map(str, range(4000))), "png")
    assert Image.open(io.BytesIO(figure)).height < 4000
