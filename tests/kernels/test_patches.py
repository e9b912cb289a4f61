import numpy as np
import pytest

from llc_dask.kernels.describing.sift import DenseSift
from llc_dask.kernels.patches import group_neighbours, normalise_contrast, pixel_patches
from llc_dask.kernels.pooling.residuals import damp_residuals, pool_residuals


@pytest.mark.parametrize("bin_px", [1, 2, 3])
def test_a_bin_is_the_mean_of_its_pixels(bin_px):
    pixels = np.random.default_rng(0).integers(0, 256, (20, 25, 3), np.uint8)
    values, centres = pixel_patches(pixels, side=3, step_px=4, bin_px=bin_px, padding_px=0)
    for value, centre in zip(values.reshape(-1, 27), centres.reshape(-1, 2), strict=True):
        left, top = (centre - (3 * bin_px - 1) / 2).astype(int)
        patch = pixels[top : top + 3 * bin_px, left : left + 3 * bin_px]
        means = patch.reshape(3, bin_px, 3, bin_px, 3).mean(axis=(1, 3))
        np.testing.assert_allclose(value, means.ravel(), atol=0.76)


def test_contrast_normalising_forgets_brightness_and_keeps_hue():
    red, green = np.tile(np.float32([[0.6, 0.1, 0.1], [0.1, 0.6, 0.1]]), 36)[:, None]
    np.testing.assert_allclose(normalise_contrast(red), normalise_contrast(red + 0.3), atol=1e-6)
    assert np.linalg.norm(normalise_contrast(red) - normalise_contrast(green)) > 1
    assert not normalise_contrast(np.zeros((1, 108), np.float32)).any()


def test_a_group_is_four_neighbours_about_their_middle():
    values, centres, strong = DenseSift()(np.random.default_rng(0).random((30, 40), np.float32))
    groups, middles, _ = group_neighbours(values, centres, strong, apart=2)
    np.testing.assert_array_equal(groups[1, 3], values[1:4:2, 3:6:2].ravel())
    np.testing.assert_array_equal(middles[1, 3], centres[2, 4])


def test_residual_pooling_matches_the_obvious_version():
    random = np.random.default_rng(0)
    rows, words = random.random((50, 7), np.float32), random.random((9, 7), np.float32)
    nearest, cells = (
        random.integers(0, 8, (50, 2), np.int32),
        random.integers(0, 3, (50, 1), np.int32),
    )
    pooled, expected = np.zeros((3, 9, 7), np.float32), np.zeros((3, 9, 7))
    pool_residuals(rows, words, nearest, cells, pooled)
    damp_residuals(pooled)
    np.add.at(expected, (cells, nearest), rows[:, None] - words[nearest])
    expected = np.sign(expected) * np.sqrt(np.abs(expected))
    expected /= np.sqrt(np.linalg.norm(expected, axis=2, keepdims=True)).clip(1e-9)
    np.testing.assert_allclose(pooled, expected, atol=1e-3)
