import io
import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from PIL import Image
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from llc_dask import DenseSIFT, LLCClassifier, LLCEncoder, StreamingSVC, UserError
from llc_dask.partitioned import features as stored_features
from tests.support import features_of, llc_dask, stripes, table

KINDS = np.repeat([0, 1, 2], 6)
NAMES = np.array(["ant", "bee", "cat"])[KINDS]
TRAIN = np.stack([stripes(kind, seed) for seed, kind in enumerate(KINDS)])
TEST = [stripes(kind, 50 + seed, (40 + seed, 60)) for seed, kind in enumerate(KINDS)]


@pytest.fixture(scope="module")
def fitted():
    return LLCClassifier(words=16).fit(TRAIN, NAMES)


def test_it_classifies_images_of_other_sizes(fitted):
    assert fitted.score(TEST, NAMES) == 1
    assert fitted.decision_function(TEST).shape == (18, 3)


def test_every_form_of_an_image_scores_alike(fitted, tmp_path):
    grey, path = TEST[0], tmp_path / "one.png"
    Image.fromarray(grey).save(path)
    inverted_palette = Image.fromarray(255 - grey)
    inverted_palette.putpalette(np.arange(255, -1, -1).repeat(3).tolist())
    forms = [path, str(path), path.as_uri(), path.read_bytes(), inverted_palette]
    forms += [grey / 255, grey.astype(np.uint16) * 257, grey.tolist(), np.dstack([grey] * 3)]
    with path.open("rb") as file:
        forms += [file, io.BytesIO(path.read_bytes())]
        scores = fitted.decision_function(forms)
    np.testing.assert_allclose(scores, fitted.decision_function([grey] * len(forms)), atol=1e-5)


def test_results_follow_the_seed_and_not_the_threads(fitted):
    def weights(**changes):
        return clone(fitted).set_params(**changes).fit(TRAIN, NAMES).model_.classifier.weights

    np.testing.assert_allclose(weights(threads=1), weights(threads=3), atol=1e-5)
    assert not np.allclose(weights(random_state=1), weights(), atol=1e-2)


@pytest.mark.parametrize("classes", [(10, 2), (True, False), (2.0, 1.0), ("10", "2")])
def test_two_classes_have_one_score_and_keep_their_type(classes, tmp_path):
    labels = np.array(classes)[KINDS[:12]]
    LLCClassifier(words=8).fit(TRAIN[:12], labels).save(tmp_path / "model.npz")
    loaded = LLCClassifier.load(tmp_path / "model.npz")
    assert loaded.predict(TEST[:12]).dtype == labels.dtype
    assert loaded.predict(TEST[:12]).tolist() == labels.tolist()
    positive = loaded.decision_function(TEST[:12]) > 0
    assert positive.tolist() == (labels == max(classes)).tolist()


def test_the_command_reads_its_models(fitted, images, tmp_path):
    fitted.save(tmp_path / "model.npz")
    rows = table(llc_dask("predict", tmp_path / "model.npz", *images.glob("*/000.png")).stdout)
    paths = [row["path"] for row in rows]
    assert [row["predicted"] for row in rows] == fitted.predict(paths).tolist()
    scores = [float(row["score"]) for row in rows]
    np.testing.assert_allclose(scores, fitted.decision_function(paths).max(1), atol=1e-4)


def test_all_settings_work_together_and_survive_the_file(tmp_path):
    settings = {
        "channels": "fine+coarse",
        "channels.fine.whitening": {"enabled": True, "components": 12},
        "pooling.standardise": True,
        "channels.coarse.descriptor.bins": 6,
        "channels.coarse.coding.method": "vq",
        "augment.classes": "all",
        "augment.mirror": False,
    }
    trained = LLCClassifier("llc", words=8, levels=[1], C="auto", settings=settings).fit(
        TRAIN, NAMES
    )
    assert [e.codebook.words.shape for e in trained.model_.embedding.encoders] == [
        (8, 12),
        (8, 128),
    ]
    assert trained.C_ in (0.1, 1, 10, 100)
    assert trained.score(TEST, NAMES) > 0.9

    trained.save(tmp_path / "model.npz")
    loaded = LLCClassifier.load(tmp_path / "model.npz")
    for other in (loaded, pickle.loads(pickle.dumps(loaded)), clone(loaded).fit(TRAIN, NAMES)):
        np.testing.assert_allclose(
            other.decision_function(TEST), trained.decision_function(TEST), atol=1e-5
        )
    smaller = loaded.set_params(words=6).fit(TRAIN, NAMES)
    assert [len(e.codebook.words) for e in smaller.model_.embedding.encoders] == [6, 6]


def test_augmenting_teaches_mirror_images():
    mirrored = [image[:, ::-1] for image in TEST[:12]]

    def margin(classes):
        classifier = LLCClassifier("llc", words=16, settings={"augment.classes": classes})
        return classifier.fit(TRAIN[:12], NAMES[:12]).decision_function(mirrored)[6:].mean()

    assert margin("all") > margin("none") + 0.1


def test_batches_keep_rows_and_labels_together(monkeypatch):
    whole = LLCEncoder(words=8).fit_transform(TRAIN)
    monkeypatch.setattr(stored_features, "BATCH_ROWS", 7)
    np.testing.assert_array_equal(LLCEncoder(words=8).fit_transform(TRAIN), whole)
    assert LLCClassifier(words=16).fit(TRAIN, NAMES).score(TEST, NAMES) == 1


def test_descriptors_are_not_all_held(fitted):
    classifier = LLCClassifier("llc", words=8, step=1, threads=1, settings={"codebook.sample": 200})
    images, labels = [*TRAIN] * 4, [*NAMES] * 4
    one_image = DenseSIFT(step=1).transform(images[:1])[0].stored.values.nbytes
    tracemalloc.start()
    try:
        classifier.fit(images, labels)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < len(images) * one_image / 3


def test_it_opens_no_socket():
    script = """
import sys
events = []
sys.addaudithook(lambda event, _: event.startswith("socket.") and events.append(event))
from llc_dask import LLCClassifier
from tests.support import stripes
images = [stripes(0, 0), stripes(1, 0)]
LLCClassifier(words=8).fit(images, [0, 1]).predict(images)
assert not events, events
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_an_unreadable_image_is_named(fitted, tmp_path):
    (tmp_path / "text.jpg").write_text("no image")
    for bad, message in [
        (tmp_path / "text.jpg", "text.jpg: not an image"),
        (tmp_path / "gone.jpg", "gone.jpg: no such file"),
        (tmp_path, "is a directory"),
        (np.zeros(5), "image at index 1"),
    ]:
        with pytest.raises(UserError, match=message):
            fitted.predict([TEST[0], bad])
        with pytest.raises(UserError, match=message):
            clone(fitted).fit([TEST[0], bad], [0, 1])


def test_mistakes_are_told(fitted):
    for single in ("photo.jpg", TEST[0], np.dstack([TEST[0]] * 3)):
        with pytest.raises(UserError, match="single image in a list"):
            fitted.predict(single)
    with pytest.raises(UserError, match="No images"):
        fitted.predict([])
    with pytest.raises(UserError, match="3 unrelated"):
        LLCClassifier("llc", words=8).fit(TRAIN[:2], ["ant"] * 2)
    with pytest.raises(ValueError, match="inconsistent numbers"):
        LLCClassifier().fit(TRAIN, NAMES[1:])
    with pytest.raises(UserError, match=r"Did you mean codebook\.words"):
        LLCClassifier(settings={"codebook.word": 8}).fit(TRAIN, NAMES)
    with pytest.raises(NotFittedError):
        LLCClassifier().predict(TEST)


def test_the_encoder_gives_the_features_that_the_classifier_sees(fitted):
    features = LLCEncoder("default", words=16).fit(TRAIN, NAMES).transform(TEST)
    np.testing.assert_allclose(
        features, [features_of(fitted.model_.embedding, [one])[0] for one in TEST], atol=1e-6
    )


def test_patches_encode_as_their_images_do():
    settings = {"descriptor.root": True, "pooling.standardise": True}
    direct = LLCEncoder(step=6, words=8, settings=settings).fit(TRAIN)
    encoder = LLCEncoder(words=8, settings={"pooling.standardise": True})
    staged = make_pipeline(DenseSIFT(step=6, settings={"descriptor.root": True}), encoder)
    np.testing.assert_array_equal(staged.fit(TRAIN).transform(TEST), direct.transform(TEST))
    with pytest.raises(UserError, match="other descriptor settings"):
        encoder.transform(DenseSIFT(step=5).transform(TEST))


def test_the_parts_can_be_searched_over():
    pipeline = make_pipeline(DenseSIFT(), LLCEncoder(), StreamingSVC())
    grid = {"densesift__bins": np.array([3, 4]), "llcencoder__words": [12]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(TEST, NAMES)
    assert search.score(TRAIN, NAMES) > 0.9
    assert search.best_estimator_[1].encoders_[0].codebook.words.shape[0] == 12
