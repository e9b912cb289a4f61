from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from llc_dask.datasets.catalogue import ImageFile
from llc_dask.errors import UserError
from llc_dask.splitting.relations import Relations, given_groups
from llc_dask.splitting.splits import Protocol, draw_split
from llc_dask.storage.location import Location


def images_of(side=None, root="/images", **sizes):
    return [
        ImageFile(f"{side}/{label}/{number}", Location(root), label, 1, "token", side)
        for label, size in sizes.items()
        for number in range(size)
    ]


def split_of(images, lost=(), copies=(), groups=(), index=0, **options):
    images = [replace(image, problem="lost") if image in lost else image for image in images]
    same = [sorted(paths(copies))] * bool(copies)
    return draw_split(images, Protocol(**options), Relations(groups, same, same), index)


def paths(images):
    return {image.path for image in images}


@pytest.mark.parametrize(
    ("options", "train", "test"),
    [
        ({}, {"a": 22, "b": 70}, {"a": 9, "b": 30}),
        ({"test_fraction": 0}, {"a": 31, "b": 100}, {}),
        ({"test_fraction": 0.001}, {"a": 30, "b": 99}, {"a": 1, "b": 1}),
        ({"train_per_class": 30}, {"a": 30, "b": 30}, {"a": 1, "b": 70}),
        ({"train_per_class": 30, "test_per_class": 50}, {"a": 30, "b": 30}, {"a": 1, "b": 50}),
    ],
)
def test_protocols(options, train, test):
    split = split_of(images_of(b=100, a=31), **options)
    assert split.classes == ("a", "b")
    assert Counter(image.label for image in split.train) == train
    assert Counter(image.label for image in split.test) == test
    assert paths(split.train).isdisjoint(paths(split.test))


def test_only_seed_index_and_paths_matter():
    images = images_of(a=20, b=20)
    train = paths(split_of(images).train)
    assert paths(split_of(images_of(root="/elsewhere", a=20, b=20)[::-1]).train) == train
    assert paths(split_of(images, seed=1).train) != train
    assert paths(split_of(images, index=1).train) != train


def test_training_sets_nest_and_an_added_image_disturbs_little():
    images = images_of(a=40, b=40)
    small, large = (paths(split_of(images, train_per_class=n).train) for n in (5, 20))
    assert small < large
    assert len(large - paths(split_of(images_of(a=41, b=40), train_per_class=20).train)) <= 1


def test_given_sides_are_kept_and_capped():
    images = images_of("train", a=5, b=2) + images_of("test", a=4, c=1)
    split = split_of(images, train_per_class=3, test_per_class=2)
    assert Counter((i.side, i.label) for i in split.train) == {("train", "a"): 3, ("train", "b"): 2}
    assert Counter((i.side, i.label) for i in split.test) == {("test", "a"): 2}
    assert split.unscored == (("test/c/0", "the class c has no training image"),)
    assert len(split_of(images, test_fraction=0).train) == len(images)


def test_copies_of_training_images_are_not_scored():
    train, test = images_of("train", a=1, b=1), images_of("test", a=1, b=1)
    split = split_of(train + test, copies=[train[0], test[0]])
    assert split.test == (test[1],)
    assert split.unscored == (("test/a/0", "same bytes as the training image train/a/0"),)
    with pytest.raises(UserError, match="No test image is left to score, of 2"):
        split_of(train + test, copies=train + test)


@pytest.mark.parametrize(
    ("images", "options", "message"),
    [
        (images_of(a=4), {}, r"one class has images: a \(4\).* needs 5"),
        (images_of(images=9), {}, r"one class has images: images \(9\).* labels may be elsewhere"),
        (images_of(a=30, b=31, c=4), {"train_per_class": 30}, r"fewer: c \(4\), a \(30\)\."),
        (images_of(a=1, b=1), {}, "No test image"),
        (images_of("train", a=5, b=5), {}, "No test image"),
        (images_of("train", a=5, b=5), {"test_fraction": 0.5}, "their own split"),
    ],
)
def test_refusals_from_the_listing_alone(images, options, message):
    with pytest.raises(UserError, match=message):
        split_of(images, **options)


@pytest.mark.parametrize(
    ("lost", "options", "message", "classes"),
    [
        (slice(0, 2), {}, r"nothing to train on.* a \(2\)", ("b", "c")),
        (slice(2, 8), {}, "6 of 50 images", ("a", "b", "c")),
        (slice(0, 1), {"train_per_class": 1}, r"readable images.* a \(1\)", ("a", "b", "c")),
    ],
)
def test_losses_stop_the_job_unless_allowed(lost, options, message, classes):
    images = images_of(a=2, b=24, c=24)
    with pytest.raises(UserError, match=f"{message}.*--allow-lost-images"):
        split_of(images, images[lost], **options)
    split = split_of(images, images[lost], allow_lost=True, **options)
    assert split.classes == classes
    assert paths(split.train + split.test).isdisjoint(paths(images[lost]))


def test_a_tenth_may_be_lost():
    images = images_of(a=25, b=25)
    split = split_of(images, images[:5])
    assert len(split.train + split.test) == 45


def random_groups(images, count, seed):
    numbers = np.random.default_rng(seed).integers(count, size=len(images))
    return given_groups(
        [replace(i, group=f"g{n}") for i, n in zip(images, numbers, strict=True)], None
    )


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("options", [{}, {"train_per_class": 9}, {"folds": 3, "index": 1}])
def test_groups_of_mixed_classes_never_straddle(seed, options):
    images = images_of(a=40, b=25, c=60)
    groups = random_groups(images, 20, seed)
    split = split_of(images, groups=groups, seed=seed, **options)
    assert not any(paths(split.train) & {*g} and paths(split.test) & {*g} for g in groups)
    assert {i.label for i in split.train} == {i.label for i in split.test} == {"a", "b", "c"}
    if "train_per_class" in options:
        assert len(split.train) == 27
    else:
        assert 0.2 < len(split.test) / len(images) < 0.45


def test_folds_test_every_image_once_and_the_last_model_trains_on_all():
    images = images_of("train", a=11, lone=1) + images_of("test", b=7)
    *folds, last = (split_of(images, folds=4, index=index) for index in range(5))
    assert sorted(i.path for one in folds for i in one.test) == sorted(
        i.path for i in images if i.label != "lone"
    )
    assert {len(one.test) for one in folds} == {4, 5}
    assert [path for path, _ in folds[0].unscored] == ["train/lone/0"]
    assert (paths(last.train), last.test) == (paths(images), ())
    with pytest.raises(UserError, match="fill only 18"):
        split_of(images, folds=19)


def test_a_given_split_scores_nothing_that_is_tied_to_another_side():
    images = images_of("train", a=2, b=2) + images_of("test", a=2) + images_of("val", a=3)
    groups = [["test/a/0", "train/b/1"], ["test/a/1", "val/a/0"], ["train/a/0", "val/a/1"]]
    split = split_of(images, groups=groups)
    assert (paths(split.test), paths(split.validation)) == ({"test/a/1"}, {"val/a/2"})
    assert dict(split.unscored) == {
        "test/a/0": "in a group with the training image train/b/1",
        "val/a/0": "in a group with the test image test/a/1",
        "val/a/1": "in a group with the training image train/a/0",
    }


def test_a_pattern_groups_by_its_first_parentheses_or_else_its_whole_match():
    images = images_of(a=2, b=1)
    assert given_groups(images, r"/(\w)/(\d)") == [["None/a/0", "None/a/1"], ["None/b/0"]]
    assert given_groups(images, r"0$") == [["None/a/0", "None/b/0"]]
    with pytest.raises(UserError, match="no two images together"):
        given_groups(images, r".+")


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("options", [{}, *({"folds": 3, "index": n} for n in range(3))])
def test_a_class_is_never_learned_from_one_stray_image(seed, options):
    images = images_of(a=80, b=80)
    split = split_of(images, groups=[sorted(paths(images[:79]))], seed=seed, **options)
    assert Counter(image.label for image in split.train)["a"] >= 79
    assert options or images[79] in split.test
