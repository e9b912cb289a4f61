from collections import Counter

import numpy as np
import pytest

from llc_dask.datasets.files import ImageFile
from llc_dask.splitting.relations import Relations
from llc_dask.splitting.splits import Protocol, draw_split
from llc_dask.storage.location import Location

SIZES = [300, 200, 100, 50, 50, 20, 10, 10, 5, 5, 3, 2, 2]


def tagged(seed):
    """500 images, of which some have no label."""
    random, labels = np.random.default_rng(seed), [[] for _ in range(500)]
    for name, size in enumerate(SIZES):
        for number in random.choice(len(labels), size, replace=False):
            labels[number].append(str(name))
    return [
        ImageFile(f"{n}.jpg", Location("/"), "|".join(its), 1, "", is_multilabel=True)
        for n, its in enumerate(labels)
    ]


def counts(images):
    found = Counter(label for image in images for label in image.labels)
    return np.array([found[str(name)] for name in range(len(SIZES))])


@pytest.mark.parametrize("seed", range(10))
def test_every_label_has_its_share_of_both_sides(seed):
    split = draw_split(tagged(seed), Protocol(seed=seed), Relations())
    assert len(split.train) + len(split.test) == 500 and abs(len(split.test) - 150) <= 10
    assert counts(split.train).all() and counts(split.test).all()
    assert np.abs(counts(split.test) - 0.3 * np.array(SIZES)).max() <= 3


@pytest.mark.parametrize("seed", range(5))
def test_folds_share_out_every_label_and_test_each_image_once(seed):
    splits = [draw_split(tagged(seed), Protocol(folds=5), Relations(), n) for n in range(5)]
    assert len({image.path for split in splits for image in split.test}) == 500
    for split in splits:
        assert counts(split.train).all()
        assert np.abs(counts(split.test) - np.array(SIZES) / 5).max() <= 3


def test_groups_stay_whole_and_each_label_gets_so_many_to_train_on():
    images = tagged(0)
    groups = [[image.path for image in images[start : start + 4]] for start in range(0, 500, 4)]
    split = draw_split(images, Protocol(), Relations(groups))
    trained = {image.path for image in split.train}
    assert all(len({path in trained for path in group}) == 1 for group in groups)

    few = draw_split(images, Protocol(train_per_class=1), Relations())
    assert counts(few.train).all() and len(few.train) <= len(SIZES) + 1
