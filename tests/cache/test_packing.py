import numpy as np
import pytest

from llc_dask.cache.blocks import Block, Payload
from llc_dask.method.describing import describe
from llc_dask.method.settings import Descriptor
from llc_dask.stages.packing import pack_image, pack_partition, unpack_image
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
    ],
)
def test_stored_descriptors_are_the_computed_ones(tmp_path, settings):
    descriptor = Descriptor(**settings)
    packed = [pack_image(image, descriptor) for image in IMAGES]
    block = Block(Location.of(tmp_path), "describe", "key")
    block.ensure(lambda: pack_partition([packed[0], Payload({"error": "empty"}), *packed[1:]]))
    for position, image in zip([0, 2, 3, 4], IMAGES, strict=True):
        stored = unpack_image(block.read(), position, descriptor)
        np.testing.assert_equal(vars(stored), vars(describe(image, descriptor)))


@pytest.mark.parametrize(("step", "share"), [(2, 0.35), (4, 0.35), (3, 1), (8, 1)])
def test_the_smaller_form_is_stored(step, share):
    image, descriptor = stripes(0, 0, (200, 300)), Descriptor(step=step)
    described = describe(image, descriptor)
    stored = sum(array.nbytes for array in pack_image(image, descriptor).arrays.values())
    assert stored <= share * (described.values.nbytes + described.centres.nbytes)
