import cv2
import numpy as np
import pytest

from llc_dask.kernels.describing.colour_statistics import DEVIATION_GAIN, colour_statistics

PIXELS = np.random.default_rng(0).integers(90, 160, (23, 31, 3), np.uint8)


@pytest.mark.parametrize(
    ("step", "bin_px", "padding"), [(3, 2, 4), (2, 4, 0), (3, 1, 1), (3, 6, 2)]
)
def test_it_matches_the_obvious_version(step, bin_px, padding):
    values, centres = colour_statistics(PIXELS, step_px=step, bin_px=bin_px, padding_px=padding)
    planes = cv2.cvtColor(PIXELS, cv2.COLOR_RGB2YCrCb).astype(float)
    planes = np.pad(planes, [(padding, padding)] * 2 + [(0, 0)], mode="edge")
    for found, centre in zip(values, centres.reshape(-1, 2), strict=True):
        x, y = (centre + padding - (4 * bin_px - 1) / 2).astype(int)
        bins = planes[y : y + 4 * bin_px, x : x + 4 * bin_px].reshape(4, bin_px, 4, bin_px, 3)
        expected = np.dstack([bins.mean(axis=(1, 3)), DEVIATION_GAIN * bins.std(axis=(1, 3))])
        np.testing.assert_allclose(found, expected.ravel(), atol=0.6)


@pytest.mark.parametrize("shape", [(23, 31), (1, 1), (2, 31)])
def test_a_grey_image_gets_the_bytes_of_its_rgb_form(shape):
    grey = PIXELS[: shape[0], : shape[1], 0].copy()
    alone, thrice = (
        colour_statistics(pixels, step_px=3, bin_px=2, padding_px=0)[0]
        for pixels in (grey, np.dstack([grey] * 3))
    )
    assert len(alone)
    np.testing.assert_array_equal(alone, thrice)
