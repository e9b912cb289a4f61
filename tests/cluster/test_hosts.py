import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from llc_dask.overrides import resolve
from llc_dask.stages.codebook import is_large
from tests.cluster.test_spread import SPREAD, SPREAD_FLAGS
from tests.support import write_images

SCRIPT = Path(__file__).parents[2] / "benchmarks/hosts.py"


@pytest.mark.slow
@pytest.mark.usefixtures("minio_server")  # for its rule on skipping
def test_hosts_that_share_no_folder_predict_as_one_machine_does(run, tmp_path):
    if not shutil.which("ip") or os.geteuid() or subprocess.call(["unshare", "-mn", "true"]):
        pytest.skip("network namespaces need root and iproute2")
    assert is_large(resolve("llc", SPREAD).channels["sift"])  # so k-means too crosses the hosts
    images = write_images(tmp_path / "images", each=200, size=(16, 16))
    run(images, tmp_path / "out", preset="llc", set=SPREAD, train_per_class=190)
    command = [sys.executable, SCRIPT, images, tmp_path / "out", *SPREAD_FLAGS]
    command += ["--train-per-class", "190"]
    assert "identical: 30 rows" in subprocess.check_output(command, text=True)
