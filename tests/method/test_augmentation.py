import numpy as np

from llc_dask.method.augmentation import Transform, copies_by_class
from llc_dask.method.settings import Augment


def test_small_classes_get_the_copies_that_fit():
    copies = copies_by_class("a" * 12 + "b" * 11 + "c" * 4 + "d", Augment(classes="small"))
    assert [copies[label] for label in "abcd"] == [0, 0, 2, 5]


def test_a_rotated_copy_has_no_black_corners():
    pixels = np.full((20, 30), 200, np.uint8)
    np.testing.assert_array_equal(Transform(mirror=True, degrees=8).apply(pixels), pixels)
