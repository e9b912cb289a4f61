import numpy as np
import pytest

from examples.llc_in_numpy import dense_sift
from llc_dask.kernels.describing.sift import BYTE_SCALE, DenseSift, histograms_of

PLAIN = {"padding_px": 0, "smooth": False, "min_contrast": 0}


def noise(shape, seed=0):
    return np.random.default_rng(seed).random(shape, np.float32)


@pytest.mark.parametrize(
    ("step", "size"), [(4, 4), (4, 3), (2, 6), (6, 4), (4, 8), (1, 2), (30, 2)]
)
def test_matches_the_obvious_version(step, size):
    image = noise((41, 53))
    values, centres, _ = DenseSift(step_px=step, bin_px=size, **PLAIN)(image)
    expected, its_centres = dense_sift(image, step, size)
    np.testing.assert_array_equal(centres.reshape(-1, 2), its_centres)
    np.testing.assert_allclose(values.reshape(-1, 128) * BYTE_SCALE, expected, atol=BYTE_SCALE)


@pytest.mark.parametrize("smooth", [False, True])
@pytest.mark.parametrize("shape", [(41, 53), (20, 30)])  # the larger bins pad the second further
def test_sizes_that_share_their_gradients_get_what_they_would_alone(shape, smooth):
    sifts = [DenseSift(bin_px=size, padding_px=0, smooth=smooth) for size in (2, 4, 8, 12)]
    for sift, shared in zip(sifts, histograms_of(noise(shape), sifts), strict=True):
        np.testing.assert_array_equal(shared, histograms_of(noise(shape), [sift])[0])


@pytest.mark.parametrize("size", [4, 8])
@pytest.mark.parametrize("name", ["accordion", "yin_yang"])
def test_matches_vlfeat(shared_data, name, size):
    reference = np.load(shared_data / f"reference/vlfeat_{name}.npz")
    values, centres, _ = DenseSift(bin_px=size, **PLAIN)(reference["image"] / np.float32(255))
    np.testing.assert_array_equal(centres[..., 0].ravel(), reference[f"x_bin{size}"])
    np.testing.assert_array_equal(centres[..., 1].ravel(), reference[f"y_bin{size}"])
    clear = reference[f"contrast_bin{size}"] > 0.005
    ours = values.reshape(-1, 128)[clear].astype(float)
    theirs = reference[f"descriptors_bin{size}"][clear]
    lengths = np.linalg.norm(ours, axis=1) * np.linalg.norm(theirs, axis=1)
    assert ((ours * theirs).sum(axis=1) / lengths).min() >= 0.999


def test_flat_patches_are_weak_and_zero():
    image = np.full((40, 120), 0.5, np.float32)
    image[:, :40] = noise((40, 40))
    values, centres, strong = DenseSift()(image)
    assert strong[centres[..., 0] < 40].all()
    assert not strong[centres[..., 0] > 60].any()
    assert not values[~strong].any()


def test_a_dim_image_keeps_its_patches_even_beside_a_hot_pixel():
    image = noise((64, 64)) * np.linspace(0, 1, 64, dtype=np.float32) ** 2
    dim = image * np.float32(0.15)
    dim[0, 0] = 1
    bright_patches, dim_patches = (DenseSift()(one)[2][4:, 4:] for one in (image, dim))
    assert 0.2 < bright_patches.mean() < 0.95
    np.testing.assert_array_equal(dim_patches, bright_patches)


@pytest.mark.parametrize("shape", [(1, 1), (2, 300), (300, 1)])
@pytest.mark.parametrize("padding", [0, 8])
def test_an_image_narrower_than_a_patch_is_padded_to_one(shape, padding):
    values, centres, _ = DenseSift(bin_px=8, padding_px=padding)(noise(shape))
    assert values.size > 0
    assert centres.shape[:2] == values.shape[:2]
