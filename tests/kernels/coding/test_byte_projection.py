import numpy as np
import pytest

from llc_dask.kernels.coding.byte_projection import ByteProjection, rounded_for_bytes
from llc_dask.kernels.coding.whitening import learn_whitening

VALUES = np.random.default_rng(0).integers(0, 256, (203, 98), np.uint8)  # with a position
GAINS = np.linspace(0.5, 1.5, 96, dtype=np.float32) / 255
LOOKS = VALUES[:, :96] * GAINS


def test_rounding_the_axes_changes_little():
    exact = learn_whitening([LOOKS], components=30)
    error = rounded_for_bytes(exact, GAINS).apply(LOOKS) - exact.apply(LOOKS)
    assert 0 < np.linalg.norm(error, axis=1).max() < 0.04


@pytest.mark.parametrize("components", [1, 30, 70])
def test_it_matches_float32(components):
    projection = rounded_for_bytes(learn_whitening([LOOKS], components=components), GAINS)
    fast, points = ByteProjection.of(projection, GAINS), projection.apply(LOOKS)
    np.testing.assert_allclose(fast.apply(VALUES), points, atol=1e-5)
    units = points / np.sqrt(np.square(points).sum(axis=1, keepdims=True) + 0.5**2)
    placed = np.hstack([units, 0.01 * VALUES[:, 96:]])
    np.testing.assert_allclose(fast.apply(VALUES, 0.5, 0.01), placed, atol=1e-5)


def test_axes_that_were_not_rounded_stay_in_float32():
    assert ByteProjection.of(learn_whitening([LOOKS], components=30), GAINS) is None
