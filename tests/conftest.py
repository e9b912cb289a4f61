import os
from pathlib import Path

import pytest

# Without this, botocore looks for credentials at the instance metadata address.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


@pytest.fixture(scope="session")
def shared_data():
    """The folder with Caltech-101 and the reference outputs."""
    folder = os.environ.get("LLC_DASK_TEST_DATA")
    if not folder:
        pytest.skip("LLC_DASK_TEST_DATA is not set")
    return Path(folder).resolve()
