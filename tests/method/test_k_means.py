import dask.array as da
import numpy as np
import pytest

from llc_dask.cluster.workers import Threads
from llc_dask.kernels.coding.words import distortion
from llc_dask.method.k_means import k_means, learn_channel
from llc_dask.method.settings import Channel
from tests.kernels.coding.test_words import clusters


def words_of(sample, restarts, seed):
    descriptor = {"kind": "given", "width": sample.shape[1]}
    channel = Channel(descriptor=descriptor, codebook={"words": 20, "restarts": restarts})
    return learn_channel(sample, channel, seed).words


def test_more_starts_give_less_distortion():
    sample = clusters()
    one, many = (
        np.mean([distortion(sample, words_of(sample, n, seed)) for seed in range(5)])
        for n in (1, 10)
    )
    assert many < 0.9 * one


def test_threads_do_not_change_the_words():
    def on(threads):
        with Threads(threads=threads).as_current():
            return words_of(clusters(each=1000), 2, 0)

    np.testing.assert_array_equal(on(3), on(1))


def test_the_passes_are_lloyds():
    points = np.random.default_rng(0).permutation(clusters())
    expected = start = points[:20]
    for _ in range(3 + 2):  # the race's, and the last
        nearest = np.square(points[:, None] - expected).sum(axis=2).argmin(axis=1)
        expected = np.array([points[nearest == word].mean(axis=0) for word in range(20)])
    found = k_means(da.from_array(points, chunks=(1000, -1)), [start], passes=2)
    assert found == pytest.approx(expected, abs=1e-4)


def test_a_word_that_no_point_is_nearest_to_stays_for_the_repair():
    points = 5 + clusters(2)
    start = np.float32([points[0], points[-1], np.full(16, 50)])
    assert (k_means(da.from_array(points), [start], passes=1)[2] == 50).all()
