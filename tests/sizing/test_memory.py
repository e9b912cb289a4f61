import tracemalloc

import numpy as np
import pytest

from llc_dask import LLCEncoder
from llc_dask.cluster.workers import Threads
from llc_dask.errors import UserError
from llc_dask.method.k_means import learn_channel
from llc_dask.overrides import resolve
from llc_dask.sizing import memory
from tests.support import stripes, write_images


def test_the_projection_holds_what_workers_allocate_for_wide_features(run, client, images):
    wide = {"pooling.method": "residual", "codebook.words": 512}
    client.run(LLCEncoder(words=8).fit_transform, [stripes(0, 0)])  # for its imports and kernels
    client.run(tracemalloc.start)
    try:
        outcome = run(images, set=wide)
        peak = max(peak for _, peak in client.run(tracemalloc.get_traced_memory).values())
    finally:
        client.run(tracemalloc.stop)
    projected = memory.training_bytes(outcome.model.settings, 3, len(outcome.splits[0].train))
    assert projected / 2.5 < peak < projected


def test_the_projection_holds_what_learning_words_allocates():
    (channel,) = resolve("cvpr2010", {"codebook.words": 32}).channels.values()
    LLCEncoder("cvpr2010", words=8).fit([stripes(0, 0)])  # for its imports and kernels
    tracemalloc.start()
    try:
        drawn = np.random.default_rng(0).integers(0, 40, (channel.codebook.sample, 128), np.uint8)
        with Threads(threads=1).as_current():
            learn_channel(drawn.copy(), channel, seed=0)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert memory.learning_bytes(channel) / 2 < peak < memory.learning_bytes(channel)


def test_a_model_that_could_not_be_loaded_is_refused_before_work(run, tmp_path):
    images = write_images(tmp_path / "images", map(str, range(400)), each=2, size=(4, 4))
    with pytest.raises(UserError, match=r"400 classes .* limit is 4 GB"):
        run(images, set={"pooling.method": "residual", "codebook.words": 1024})


def test_a_task_that_a_worker_cannot_hold_is_refused():
    memory.check_memory(resolve("llc"), classes=257, rows=15_000, limit=2 * 2**30, workers=2)
    with pytest.raises(UserError, match=r"Training the SVM needs .* a worker has 2\.1 GB"):
        memory.check_memory(resolve("llc"), classes=9000, rows=15_000, limit=2 * 2**30, workers=2)


def test_a_rounds_partial_sums_count_on_a_small_cluster():
    """A worker of two reached 1.95 GB on a set of this shape."""
    job = resolve("llc", {"codebook.words": 4096}), 257, 21_425
    with pytest.raises(UserError, match="More workers"):
        memory.check_memory(*job, limit=1.95e9, workers=2)
    memory.check_memory(*job, limit=2.5e9, workers=2)
    memory.check_memory(*job, limit=1.5e9, workers=20)
