import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from llc_dask.storage.tables import csv_bytes, unescape


def cells_read_back(*cells):
    text = csv_bytes([], [["first", *cells]]).decode("utf-8", "surrogateescape")
    [row] = csv.reader(io.StringIO(text, newline=""))
    return row[1:]


@pytest.mark.parametrize("name", ["=1+1", "+cat", "-cat", "@cat", "-1+2", "\t=1", "'=1", "'-1"])
def test_formulas_stay_text(name):
    assert cells_read_back(name) == ["'" + name]


@pytest.mark.parametrize("value", ["-1", "+2", -0.5, -1e-07, "007", "'tis", "a=b"])
def test_numbers_and_ordinary_names_are_not_escaped(value):
    assert cells_read_back(value) == [str(value)]


@settings(deadline=None)
@given(st.text("'\"=+-@\t\r\n,;1.e 猫\udce9", max_size=6))
def test_the_escape_is_reversible(name):
    assert [unescape(cell) for cell in cells_read_back(name)] == [name]


def test_names_keep_their_bytes():
    assert csv_bytes(["path"], [["猫"], ["caf\udce9"]]) == b"path\n\xe7\x8c\xab\ncaf\xe9\n"
