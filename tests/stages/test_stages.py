"""The public stages, as docs/stages.md promises them."""

import shutil
from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
import zarr
from PIL import Image

import llc_dask
from llc_dask import DenseSIFT, LLCClassifier, LLCEncoder, UserError, stages
from llc_dask.cluster.workers import Threads
from llc_dask.partitioned import features as stored_features
from tests.support import SMALL, features_of, stripes, write_images


@pytest.fixture(params=["threads", "cluster"])
def store(request, client, tmp_path):
    with (Threads() if request.param == "threads" else client).as_current():
        yield tmp_path / "store"


def described(images, store, preset="llc", **changes):
    return stages.describe(stages.read_images(images, store), store, preset, SMALL | changes)


def arrays_of(model):
    words = [array for one in model.embedding.encoders for array in one.codebook.arrays().values()]
    return [
        *words,
        model.head.weights,
        model.head.bias,
        model.head.link.temperature,
        *model.head.novelty.arrays().values(),
    ]


def test_the_bag_can_be_filtered_and_relabelled(images, store):
    (images / "ant/broken.png").touch()
    bag = stages.read_images(images, store)
    assert bag.count().compute() == 37
    bag = bag.filter(lambda image: image.label != "cat")
    bag = bag.map(lambda image: replace(image, label=image.label.upper()))
    descriptors = stages.describe(bag, store, "llc", SMALL)
    assert sorted(descriptors.labels) == ["ANT"] * 12 + ["BEE"] * 12
    assert list(descriptors.unreadable) == ["ant/broken.png"]
    features = stages.encode(descriptors, stages.learn_codebook(descriptors))
    assert (stages.train(features).predict(features) == features.labels).all()


@pytest.mark.parametrize("rows", [slice(None), [30, 2, 2, 17], slice(0)])
def test_descriptors_are_a_dask_array_with_each_images_rows(images, store, rows):
    Image.new("L", (40, 40), 9).save(images / "ant/blank.png")
    descriptors = described(images, store)[rows]
    values, centres, starts, sizes = descriptors.to_dask()
    assert isinstance(values, da.Array) and values.shape == (starts[-1], 128)
    values, centres = da.compute(values, centres)
    for number, path in enumerate(descriptors.paths):
        (patches,), its = (
            DenseSIFT().transform([images / path]),
            slice(*starts[number : number + 2]),
        )
        np.testing.assert_array_equal(values[its], patches.descriptors)
        np.testing.assert_array_equal(centres[its], patches.centres)
        assert tuple(sizes[number]) == patches.size


@pytest.mark.filterwarnings("error::dask.array.core.PerformanceWarning")
def test_any_channels_descriptors_can_be_written_as_zarr(images, store, tmp_path):
    descriptors = described(images, store, "default")
    values = descriptors.to_dask("colour").values
    values.to_zarr(tmp_path / "colour.zarr")
    np.testing.assert_array_equal(zarr.open(tmp_path / "colour.zarr")[:], values.compute())
    with pytest.raises(UserError, match="sift, texture, colour"):
        descriptors.to_dask("color")


def test_features_follow_any_choice_of_rows(images, store, monkeypatch):
    monkeypatch.setattr(stored_features, "BATCH_ROWS", 7)
    descriptors = described(images, store)
    codebook = stages.learn_codebook(descriptors)
    features = stages.encode(descriptors[::-1], codebook)
    for rows in (slice(None), [30, 2, 2, 17], features.labels == "bee"):
        expected = features_of(codebook, [images / path for path in features[rows].paths])
        np.testing.assert_array_equal(features[rows].to_dask().compute(), expected)
    assert features[:0].to_dask().compute().shape == (0, codebook.dimension)


def test_the_order_of_the_training_rows_changes_nothing(images, store):
    descriptors = described(images, store)
    features = stages.encode(descriptors, stages.learn_codebook(descriptors))
    order = np.random.default_rng(0).permutation(len(features))
    codebook = stages.learn_codebook(descriptors[order])
    shuffled = stages.train(stages.encode(descriptors[order], codebook), features.labels[order])
    np.testing.assert_equal(arrays_of(shuffled.model), arrays_of(stages.train(features).model))


def test_own_words_and_labels_are_used_and_the_model_is_saved(images, store, tmp_path):
    descriptors = described(images, store)
    words = descriptors.to_dask().values[::400].compute()
    features = stages.encode(descriptors, stages.learn_codebook(descriptors, words=words))
    np.testing.assert_array_equal(features.embedding.words["sift"], words)
    classifier = stages.train(features, features.labels == "ant")
    classifier.save(tmp_path / "model.npz")
    loaded = LLCClassifier.load(tmp_path / "model.npz")
    assert loaded.predict([stripes(0, 99), stripes(1, 99)]).tolist() == ["True", "False"]


def test_mistakes_are_told(images, store):
    descriptors = described(images, store)
    features = stages.encode(descriptors, stages.learn_codebook(descriptors))
    other = stages.encode(descriptors, stages.learn_codebook(descriptors, seed=1))
    foreign = LLCEncoder(words=8, step=6).fit([stripes(0, 0)]).embedding_
    for mistake, message in [
        (lambda: stages.learn_codebook(descriptors[:0]), "no images"),
        (lambda: stages.learn_codebook(descriptors, words=np.ones((9, 5))), "128 values"),
        (lambda: stages.encode(descriptors, foreign), "other descriptors"),
        (lambda: stages.train(features, ["ant"]), "1 labels for 36"),
        (lambda: stages.train(features[features.labels == "ant"][:2]), "3 unrelated"),
        (lambda: stages.train(features).predict(other), "another codebook"),
        (lambda: stages.read_images(images, images / "ant"), "holds the images"),
    ]:
        with pytest.raises(UserError, match=message):
            mistake()


@pytest.mark.parametrize(
    ("preset", "changes"),
    [
        ("default", {}),
        ("llc", {"svm.c": "auto", "augment.classes": "small", "pooling.standardise": True}),
        ("llc", {"svm.shards": 2}),
    ],
)
def test_the_classifier_and_run_learn_the_same_model(run, tmp_path, preset, changes):
    images = write_images(tmp_path / "images", each=10, size=(32, 32))
    write_images(images, ["ant"], each=400 if "svm.shards" in changes else 24, size=(32, 32))
    for number in range(6):  # copies share a fold
        shutil.copy(images / f"bee/00{number}.png", images / f"bee/again{number}.png")
    result = run(images, preset=preset, set=changes, seed=3)
    train = sorted((images / one.image.path for one in result.splits[0].train), reverse=True)
    classifier = LLCClassifier(preset, settings=SMALL | changes, random_state=3)
    classifier.fit(train, [path.parent.name for path in train])
    np.testing.assert_equal(arrays_of(classifier.model_), arrays_of(result.model))


def test_splits_side_by_side_give_the_results_of_splits_in_turn(run, images, tmp_path):
    options = {"preset": "llc", "set": SMALL, "splits": 3}
    in_turn = run(images, **options)
    at_once = llc_dask.run(images, tmp_path / "wide", workers=6, quiet=True, **options)
    np.testing.assert_equal([s.scores for s in at_once.splits], [s.scores for s in in_turn.splits])
    assert at_once.timing.work > at_once.timing.span > 0
