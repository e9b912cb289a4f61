"""The 8-bit kernels' tests again, with numba narrowed to each lesser CPU that this one can play."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from llc_dask.kernels.machine import cpu

TESTS = [
    f"{Path(__file__).parents[1]}/{name}.py"
    for name in (
        "machine/test_int8_product",
        "coding/test_neighbours",
        "coding/test_byte_projection",
    )
]
CPUS = {
    "AVX-VNNI": ("haswell", "+avx2,+avxvnni"),
    "AVX2": ("haswell", "+avx2"),
    "portable": ("x86-64", "+sse2"),
}
SEARCH = """
import numpy as np
from llc_dask.kernels.machine import cpu
from llc_dask.kernels.coding.neighbours import WordIndex
from llc_dask.kernels.coding.word_lists import learn_lists
points = np.random.default_rng(0).random((1000, 128), np.float32) ** 3
words, rows = np.split(points, 2)
lists = learn_lists(rows, words, words[:10])
indexes = WordIndex(words), *(WordIndex(words, its, exhaustive=False) for its in (None, lists))
print(cpu.PATH, [part.tolist() for one in indexes for part in one.nearest(rows, 5)], sep="|")
"""


def python(*arguments, env):
    done = subprocess.run(
        [sys.executable, *arguments], env=os.environ | env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("path", [path for path in CPUS if path != cpu.PATH])
def test_a_lesser_cpu_passes_and_gets_the_same_bits(path):
    name, features = CPUS[path]
    if not set(features.split(",")) <= set(cpu.FEATURES):
        pytest.skip("this CPU cannot stand in for that one")
    env = {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features}
    python("-m", "pytest", "--noconftest", "-p", "no:cacheprovider", *TESTS, env=env)
    here, there = (python("-c", SEARCH, env=its).split("|") for its in ({}, env))
    assert there == [path, here[1]]
