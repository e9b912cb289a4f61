import pytest

from llc_dask.storage.location import Location


@pytest.fixture
def scratch(tmp_path_factory):
    return Location.of(tmp_path_factory.mktemp("scratch"))
