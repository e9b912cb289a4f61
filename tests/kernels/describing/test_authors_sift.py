import numpy as np
import pytest
from scipy.ndimage import correlate

from llc_dask.kernels.describing.authors_sift import authors_sift


def obvious_sift(image, step_px, bin_px):
    """The definition, patch by patch, with 2-D filters and real angles."""
    offsets = np.arange(-2, 3)
    gaussian = np.exp(-(offsets[:, None] ** 2 + offsets**2) / (2 * 0.8**2))
    gy, gx = (
        correlate(image.astype(float), 2 * slope / np.abs(slope).sum(), mode="constant")
        for slope in np.gradient(gaussian)
    )
    cosines = np.cos(np.arctan2(gy, gx) - np.arange(8)[:, None, None] * np.pi / 4)
    responses = np.hypot(gx, gy) * np.maximum(cosines, 0) ** 9

    patch = 4 * bin_px
    height, width = image.shape
    tents = [
        [max(1 - abs(pixel - centre) / bin_px, 0) for pixel in range(patch)]
        for centre in np.arange(patch).reshape(4, bin_px).mean(axis=1)
    ]
    values, centres = [], []
    for left in range((width - patch) % step_px // 2, width - patch + 1, step_px):
        for top in range((height - patch) % step_px // 2, height - patch + 1, step_px):
            window = responses[:, top : top + patch, left : left + patch]
            value = np.einsum("ayx,ry,cx->cra", window, tents, tents).ravel()
            if np.linalg.norm(value) >= 1:
                value = np.minimum(value / np.linalg.norm(value), 0.2)
                value /= np.linalg.norm(value)
            else:
                value = np.minimum(value, 0.2)
            values.append(value)
            centres.append((left + (patch - 1) / 2, top + (patch - 1) / 2))
    return np.array(values), np.array(centres)


def noise(height, width):
    return np.random.default_rng(0).random((height, width), dtype=np.float32)


@pytest.mark.parametrize(("step_px", "bin_px"), [(6, 4), (4, 3), (7, 5)])
def test_matches_the_definition_on_strong_and_weak_patches(step_px, bin_px):
    image = noise(45, 68) * np.geomspace(0.005, 1, 68, dtype=np.float32)
    expected, expected_centres = obvious_sift(image, step_px, bin_px)
    norms = np.linalg.norm(expected, axis=1)
    assert norms.min() < 0.5 and norms.max() > 0.999

    values, centres = authors_sift(image, step_px=step_px, bin_px=bin_px)

    assert values.dtype == centres.dtype == np.float32
    np.testing.assert_allclose(values, expected, atol=1e-5)
    np.testing.assert_array_equal(centres, expected_centres)


@pytest.mark.parametrize("name", ["accordion", "airplanes", "faces", "yin_yang"])
def test_matches_the_authors_release(shared_data, name):
    reference = np.load(shared_data / "reference" / f"authors_{name}.npz")

    values, centres = authors_sift(reference["image"].astype(np.float32) / 255)

    np.testing.assert_allclose(values, reference["descriptors"], atol=1e-5)
    np.testing.assert_array_equal(centres, np.column_stack([reference["x"], reference["y"]]))


def test_a_narrow_image_is_padded_to_one_patch_about_its_middle():
    image = noise(6, 28)
    expected, _ = obvious_sift(np.pad(image, ((5, 5), (0, 0)), mode="edge"), 6, 4)

    values, centres = authors_sift(image)

    np.testing.assert_allclose(values, expected, atol=1e-5)
    assert centres.tolist() == [[7.5, 2.5], [13.5, 2.5], [19.5, 2.5]]


def test_one_black_pixel_gives_one_zero_descriptor():
    values, _ = authors_sift(np.zeros((1, 1), np.float32))
    np.testing.assert_array_equal(values, np.zeros((1, 128)))


@pytest.mark.parametrize("shape", [(0, 20), (20, 20, 3)])
def test_refuses_what_is_not_a_grey_image(shape):
    with pytest.raises(ValueError, match="grey image"):
        authors_sift(np.zeros(shape, np.float32))


@pytest.mark.parametrize("option", ["step_px", "bin_px"])
def test_refuses_sizes_under_a_pixel(option):
    with pytest.raises(ValueError, match="at least 1"):
        authors_sift(noise(20, 20), **{option: 0})
