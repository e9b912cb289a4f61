import cv2
import numpy as np
import pytest

from llc_dask.method.settings import Channel

# Each kind's grid is symmetric about the middle of an image of its size.
SIDES = {"sift": 65, "statistics": 64}
SYMMETRIES = {"mirror": np.fliplr, "turn": np.rot90}


def blobs(side):
    noise = np.random.default_rng(0).integers(0, 256, (12, 12, 3), np.uint8)
    return cv2.resize(noise, (side, side), interpolation=cv2.INTER_CUBIC)


@pytest.mark.parametrize("kind", SIDES)
@pytest.mark.parametrize(
    ("ignore", "symmetry", "is_same"),
    [
        ("none", "mirror", False),
        ("mirror", "mirror", True),
        ("mirror", "turn", False),
        ("turns", "mirror", True),
        ("turns", "turn", True),
    ],
)
def test_what_is_ignored_leaves_the_patches_and_their_places_the_same(
    kind, ignore, symmetry, is_same
):
    settings = {"kind": kind, "ignore": ignore, "position": 1, "padding": 0}
    descriptor = Channel(descriptor=settings).descriptor
    pixels = blobs(SIDES[kind]) if descriptor.IN_COLOUR else blobs(SIDES[kind])[..., 0]
    before, after = (
        descriptor.describe(np.ascontiguousarray(one)).values.astype(int)
        for one in (pixels, SYMMETRIES[symmetry](pixels))
    )
    has_twin = np.abs(before[:, None] - after).max(axis=2).min(axis=1) <= 2
    assert has_twin.mean() > 0.95 if is_same else has_twin.mean() < 0.3


@pytest.mark.parametrize(
    ("shape", "expected"), [((20, 30), (80, 120)), ((50, 100), (125, 250)), ((9, 250), (9, 250))]
)
def test_a_small_image_is_enlarged_towards_size_but_only_so_far(shape, expected):
    descriptor = Channel(descriptor={"longest_side": 250, "enlarge": 4}).descriptor
    pixels = cv2.resize(blobs(64)[..., 0], shape[::-1])
    described = descriptor.describe(pixels)
    assert described.size == expected
    assert len(descriptor.patch_sides(pixels)) == len(described.centres)
