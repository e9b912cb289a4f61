"""Files for the tests of the way in."""

import io
import os
import subprocess
import sys
import tarfile
import zipfile

import numpy as np
import pytest
from PIL import Image

from llc_dask.decoding.pictures import Decoding, read_pictures

CLEAN = ["cat/1.jpg", "cat/2.jpg", "dog/1.jpg", "dog/2.jpg"]


def read_picture(source, *, ranges=None, **decoding):
    return read_pictures(source, [Decoding(**decoding)], ranges)[0]


def picture(height=48, width=64):
    """Smooth RGB pixels that no turn or mirror maps onto themselves."""
    y, x = np.mgrid[0 : 1 : height * 1j, 0 : 1 : width * 1j]
    return (255 * np.dstack([x, y**2, (x + y) / 2])).astype(np.uint8)


def encoded(image, format, **options):
    file = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(
        file, format, **options
    )
    return file.getvalue()


def make_files(root, paths):
    """Listing never decodes, so each file just holds its own path."""
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(os.fsencode(path))
    return str(root)


def zipped(files):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, data in files.items():
            archive.writestr(path, data)
    return file.getvalue()


def tarred(files, compression=""):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode=f"w:{compression}") as archive:
        for path, data in files.items():
            info = tarfile.TarInfo(path)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return file.getvalue()


def like_caltech101():
    images = {f"101_ObjectCategories/{path}": path.encode() for path in [*CLEAN, "dog/tmp"]}
    return zipped(
        {
            "caltech-101/101_ObjectCategories.tar.gz": tarred(images, "gz"),
            "caltech-101/Annotations.tar": tarred({"Annotations/cat/1.mat": b"outline"}),
            "__MACOSX/caltech-101/._101_ObjectCategories.tar.gz": b"resource fork",
        }
    )


def error_under_caps(statement):
    """The last line of stderr from a process with 150 MB of spare memory and 20 s of CPU."""
    if sys.platform != "linux":
        pytest.skip("only Linux enforces these caps")
    script = f"""
import resource, psutil
from pathlib import Path
from llc_dask.datasets.catalogue import catalogue
from llc_dask.decoding.pictures import decode
from llc_dask.storage.location import Location
memory = psutil.Process().memory_info().vms + 150_000_000
resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
{statement}
"""
    run = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=120
    )
    assert run.returncode in (0, 1)
    return run.stderr.strip().rpartition("\n")[2]
