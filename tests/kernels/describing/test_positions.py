import numpy as np
import pytest

from llc_dask.kernels.describing.positions import with_positions


@pytest.mark.parametrize("count", [0, 1, 500])
def test_matches_the_obvious_version(count):
    random = np.random.default_rng(0)
    values = random.integers(256, size=(count, 12), dtype=np.uint8)
    centres = random.uniform(-10, 90, (count, 2)).astype(np.float32)
    joined = with_positions(values, centres, 50, 80)
    shares = ((centres + 0.5) / (80, 50)).clip(0, 1)
    np.testing.assert_array_equal(joined, np.hstack([values, np.rint(255 * shares)]))
