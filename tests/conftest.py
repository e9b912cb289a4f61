import gc
import os
from pathlib import Path

import pytest

import llc_dask
from llc_dask.cluster.connection import cluster_for
from llc_dask.commands.preloading import LEARNING_MODULES
from tests.browser import browser, show  # noqa: F401
from tests.minio_server import bucket, minio_server  # noqa: F401
from tests.networks.fixtures import network_job, tiny  # noqa: F401
from tests.support import SMALL, write_images

# No test may reach a real account, whatever the developer's shell and home folder hold.
for variable in [name for name in os.environ if name.startswith("AWS_")]:
    del os.environ[variable]
os.environ.pop("DASK_SCHEDULER_ADDRESS", None)
os.environ["AWS_ENDPOINT_URL"] = "http://127.0.0.1:1"
os.environ["AWS_CONFIG_FILE"] = os.environ["AWS_SHARED_CREDENTIALS_FILE"] = os.devnull
# Without this, botocore looks for credentials at the instance metadata address.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["SOURCE_DATE_EPOCH"] = "1800000000"  # or two runs at midnight would differ in their date
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # for tests that import ONNX Runtime themselves


def pytest_collection_finish():
    gc.freeze()  # or every full collection would sweep all the libraries' objects


@pytest.fixture(scope="session")
def shared_data():
    """The folder with Caltech-101 and the reference outputs."""
    folder = os.environ.get("LLC_DASK_TEST_DATA")
    if not folder:
        pytest.skip("LLC_DASK_TEST_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def client():
    """A real local cluster, shared by the tests that need not start their own."""
    with cluster_for(workers=2, scheduler=None, preload=LEARNING_MODULES) as connect:
        client = connect().client
        client.wait_for_workers(2)
        yield client


@pytest.fixture
def images(tmp_path):
    return write_images(tmp_path / "images")


@pytest.fixture
def run(client, tmp_path):
    """`llc_dask.run` of `llc` with few words, on the shared cluster, into `tmp_path / "out"`."""

    def run(images, out=tmp_path / "out", set=None, preset="llc", **options):
        return llc_dask.run(
            images,
            out,
            client=client,
            quiet=True,
            preset=preset,
            set=SMALL | (set or {}),
            **options,
        )

    return run
