import numpy as np
from scipy.spatial.distance import cdist, pdist

from llc_dask.kernels.coding.whitening import learn_whitening
from llc_dask.kernels.coding.words import LEAST_SEPARATION, distinct_rows, repair


def clusters(count=20, each=200, seed=0):
    random = np.random.default_rng(seed)
    centres = random.random((count, 16)).repeat(each, axis=0)
    return (centres + random.normal(0, 0.02, centres.shape)).astype(np.float32)


def test_repair_replaces_twins_and_dead_words():
    sample = clusters()
    words = sample[::200].copy()
    words[1], words[2], words[3] = words[0] + 1e-4, 0, 50
    repaired = repair(sample, words)
    assert len(repaired) == len(words)
    assert pdist(repaired).min() >= LEAST_SEPARATION
    assert len(set(cdist(sample, repaired).argmin(axis=1))) == len(words)


def test_a_sample_of_few_different_rows_gives_fewer_words():
    sample = clusters(3, 1).repeat(50, axis=0)
    assert len(repair(sample, distinct_rows(sample, 20, np.random.default_rng(0)))) == 3


def test_whitening_decorrelates_and_keeps_the_strongest_components():
    random = np.random.default_rng(0)
    rotation = np.linalg.qr(random.normal(size=(6, 6)))[0]
    sample = (random.normal(size=(20_000, 6)) * [9, 7, 5, 0.3, 0.2, 0.1]) @ rotation + 4
    projection = learn_whitening(np.split(sample, 4), components=3)
    np.testing.assert_allclose(np.cov(projection.apply(sample).T), np.eye(3) / 3, atol=1e-3)
    assert np.abs(rotation[3:] @ projection.axes).max() < 1e-3
