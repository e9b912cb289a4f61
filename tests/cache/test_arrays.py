import numpy as np
import pytest
import zarr

from llc_dask.cache.arrays import from_files, to_files, written_by_zarr


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("shape", [(7,), (5, 3), (0, 3)])
def test_zarr_reads_what_we_pack_and_we_read_what_it_writes(tmp_path, shape, dtype):
    array = np.asfortranarray(np.random.default_rng(0).integers(0, 200, shape).astype(dtype))
    for name, content in to_files(array).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    np.testing.assert_array_equal(zarr.open_array(tmp_path)[...], array, strict=True)
    np.testing.assert_array_equal(from_files(written_by_zarr(array)), array, strict=True)


def test_a_flipped_bit_is_caught():
    files = written_by_zarr(np.zeros(9, np.uint8))
    with pytest.raises(ValueError, match="checksum"):
        from_files(files | {"c/0": b"\1" + files["c/0"][1:]})
