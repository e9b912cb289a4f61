import os
from pathlib import Path

import pytest

from tests.minio_server import bucket, minio_server  # noqa: F401

# No test may reach a real account, whatever the developer's shell and home folder hold.
for variable in [name for name in os.environ if name.startswith("AWS_")]:
    del os.environ[variable]
os.environ["AWS_ENDPOINT_URL"] = "http://127.0.0.1:1"
os.environ["AWS_CONFIG_FILE"] = os.environ["AWS_SHARED_CREDENTIALS_FILE"] = os.devnull
# Without this, botocore looks for credentials at the instance metadata address.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


@pytest.fixture(scope="session")
def shared_data():
    """The folder with Caltech-101 and the reference outputs."""
    folder = os.environ.get("LLC_DASK_TEST_DATA")
    if not folder:
        pytest.skip("LLC_DASK_TEST_DATA is not set")
    return Path(folder).resolve()
