import pytest

from llc_dask.datasets.catalogue import catalogue
from llc_dask.storage.location import Location
from tests.decoding.samples import make_files


@pytest.fixture
def scratch(tmp_path_factory):
    return Location.of(tmp_path_factory.mktemp("scratch"))


@pytest.fixture
def read(tmp_path, scratch):
    """The catalogue of a folder with these images, and other files with these `texts`."""

    def read(paths, texts=None, **options):
        root = make_files(tmp_path / "set", paths)
        for name, text in (texts or {}).items():
            (path := tmp_path / "set" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return catalogue(root, scratch=scratch, **options)

    return read
