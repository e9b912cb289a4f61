import numpy as np
import pytest
import zarr

from llc_dask.cache.arrays import from_files, to_files


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("dtype", [np.int8, np.float32])
@pytest.mark.parametrize("shape", [(7,), (5, 3), (0, 3)])
def test_zarr_reads_what_we_pack_and_so_do_we(tmp_path, shape, dtype, compressed):
    array = np.asfortranarray(np.random.default_rng(0).integers(0, 100, shape).astype(dtype))
    files = {name: bytes(data) for name, data in to_files(array, compressed=compressed).items()}
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    np.testing.assert_array_equal(zarr.open_array(tmp_path)[...], array, strict=True)
    np.testing.assert_array_equal(from_files(files), array, strict=True)


def test_a_flipped_bit_is_caught():
    files = {name: bytes(data) for name, data in to_files(np.zeros(9, np.uint8)).items()}
    with pytest.raises(ValueError, match="checksum"):
        from_files(files | {"c/0": b"\1" + files["c/0"][1:]})
