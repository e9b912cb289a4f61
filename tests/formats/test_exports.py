import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import zarr

from llc_dask.datasets.files import image_file
from llc_dask.errors import UserError
from llc_dask.formats import matlab, zarr_export
from llc_dask.storage.location import Location
from llc_dask.storage.outputs import open_output
from tests.support import publish


def export(folder, names, *, finish=True):
    aside, target = Location.of(folder / f"aside-{len(names)}"), Location.of(folder / "f.zarr")
    rows = zarr_export.start_export(aside, [image_file(name, aside, "") for name in names], 6)
    features = np.arange(len(names))[:, None] * np.ones(6)
    for number in np.arange(-(-len(names) // rows)):
        zarr_export.write_chunk(aside, len(names), features[number * rows :][:rows], number)
    if finish:
        with open_output(Location.of(folder / "scratch"), (), print) as scratch:
            zarr_export.finish_export(aside, replace(scratch, folder=target))
    return zarr.open_group(target.url, mode="r")


def test_an_export_replaces_an_earlier_one_whole_and_keeps_exact_names(tmp_path, monkeypatch):
    monkeypatch.setattr(zarr_export, "_CHUNK_BYTES", 48)
    for names in (list("abcdefg"), ["=猫", "caf\udce9", "c"]):
        group = export(tmp_path, names)
        assert group["paths"][:].tolist() == names
        assert group["features"][:, 0].tolist() == list(range(len(names)))
    assert len(list(tmp_path.glob("f.zarr/features/c/*/0"))) == 2


def test_an_interrupted_export_leaves_the_earlier_one(tmp_path):
    export(tmp_path, "abc")
    assert export(tmp_path, "xy", finish=False)["paths"][:].tolist() == list("abc")


def test_an_array_that_the_user_added_is_kept(tmp_path):
    export(tmp_path, "abc")
    zarr.create_array(tmp_path / "f.zarr/mine", data=np.arange(3))
    assert export(tmp_path, "xy")["mine"][:].tolist() == [0, 1, 2]


def test_xarray_dask_and_zarr_open_it_without_a_warning(tmp_path):
    export(tmp_path, ["a", "猫"])
    script = """
import warnings, dask.array, xarray, zarr
warnings.simplefilter("error")
found = xarray.open_zarr("f.zarr").load()
assert found.features.dims == ("image", "feature")
assert found.paths.values.tolist() == ["a", "\\u732b"]
assert dask.array.from_zarr("f.zarr", component="features").sum().compute() == 6
assert sorted(zarr.open_group("f.zarr", use_consolidated=False)) == ["features", "labels", "paths"]
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_someone_elses_group_arrays_or_matlab_file_are_refused(tmp_path):
    zarr.open_group(tmp_path / "theirs.zarr", mode="w")
    publish(Location.of(tmp_path / "run"), {"model.npz": b""})
    zarr.create_array(tmp_path / "run/features", data=np.arange(3))
    (tmp_path / "theirs.mat").write_text("MATLAB 5.0 MAT-file")
    for format, name in [
        (zarr_export, "theirs.zarr"),
        (zarr_export, "run"),
        (matlab, "theirs.mat"),
    ]:
        with pytest.raises(UserError, match="did not write it"):
            format.check_target(Location.of(tmp_path / name))
