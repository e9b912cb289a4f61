import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import SMALL_FLAGS, write_images

SCRIPT = Path(__file__).parents[2] / "benchmarks/hosts.py"


@pytest.mark.usefixtures("minio_server")  # for its rule on skipping
def test_hosts_that_share_no_folder_predict_as_one_machine_does(run, tmp_path):
    if not shutil.which("ip") or os.geteuid() or subprocess.call(["unshare", "-mn", "true"]):
        pytest.skip("network namespaces need root and iproute2")
    images = write_images(tmp_path / "images", each=130, size=(16, 16))
    run(images, tmp_path / "out", set={"svm.shards": 2}, train_per_class=120)
    command = [sys.executable, SCRIPT, images, tmp_path / "out", *SMALL_FLAGS, "--set=svm.shards=2"]
    command += ["--train-per-class", "120"]
    assert "identical: 30 rows" in subprocess.check_output(command, text=True)
