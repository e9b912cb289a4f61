import numpy as np
import pytest

from llc_dask.cache.blocks import Block
from llc_dask.method.settings import Channel
from llc_dask.partitioned.descriptors import pack_images, unpack_image
from llc_dask.storage.location import Location
from tests.support import stripes

HALF_FLAT = np.hstack([stripes(0, 0), np.full((48, 45), 90, np.uint8)])
IMAGES = [HALF_FLAT, np.zeros((1, 1), np.uint8), stripes(1, 0, (3, 70)), stripes(2, 0) // 8]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"bins": (2, 4, 4, 6), "step": 2, "padding": 0},
        {"bins": (3, 4)},
        {"position": 1.5, "smooth": False},
        {"kind": "groups"},
        {"enlarge": 4, "ignore": "turns", "position": 1},
        {"kind": "statistics", "enlarge": 2, "keep_pixels": True},
    ],
)
def test_stored_descriptors_are_the_computed_ones(tmp_path, settings):
    descriptor = Channel(descriptor=settings).descriptor
    block = Block(Location.of(tmp_path), "describe", "key")
    block.ensure(lambda: pack_images(map(descriptor.pack, IMAGES)))
    for number, image in enumerate(IMAGES):
        stored = unpack_image(block.read(), number, descriptor)
        np.testing.assert_equal(vars(stored), vars(descriptor.describe(image)))


@pytest.mark.parametrize(("step", "share"), [(2, 0.35), (4, 0.35), (3, 1), (8, 1)])
def test_the_smaller_form_is_stored(step, share):
    image, descriptor = stripes(0, 0, (200, 300)), Channel(descriptor={"step": step}).descriptor
    described = descriptor.describe(image)
    stored = sum(array.nbytes for array in descriptor.pack(image)[1].values())
    assert stored <= share * (described.values.nbytes + described.centres.nbytes)
