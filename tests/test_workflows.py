import os
import shutil
import subprocess
from pathlib import Path

import pytest

WORKFLOWS = Path(__file__).parents[1] / ".github/workflows"


@pytest.mark.skipif(
    not (shutil.which("actionlint") or os.environ.get("CI")), reason="needs actionlint"
)
def test_the_workflows_are_valid():
    files = sorted(WORKFLOWS.glob("*.yml"))
    assert files
    checked = subprocess.run(["actionlint", *files], capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr
