import json
import pickle
import zipfile

import numpy as np
import pytest
from scipy.io import savemat

import llc_dask
from llc_dask.errors import UserError
from llc_dask.formats.codebook_file import load_codebooks
from llc_dask.formats.model_file import load_model
from llc_dask.overrides import resolve
from tests.support import SMALL_JOB, computed, write_images

CELLS = np.zeros((2, 128), np.float32)


@pytest.fixture(scope="module")
def model_path(client, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    llc_dask.run(
        write_images(folder / "images"), folder / "out", client=client, **SMALL_JOB, quiet=True
    )
    return folder / "out/model.npz"


def rewritten(model_path, target, header=None, **arrays):
    content = dict(np.load(model_path)) | arrays
    content["header"] = json.dumps(json.loads(str(content["header"])) | (header or {}))
    np.savez(target, **content)
    return target


@pytest.mark.parametrize(
    ("changes", "told"),
    [
        ({"header": {"version": 5}}, "Upgrade llc-dask"),
        ({"header": {"format": "other"}}, "not an llc-dask model"),
        ({"header": {"classes": ["one"]}}, "do not fit"),
        ({"words_0": np.zeros((32, 64), np.float32)}, "do not fit"),
        ({"cells_0": CELLS, "lists_0": np.full((2, 8), 32, np.int32)}, "do not fit"),
        ({"cells_0": CELLS, "lists_0": np.full((2, 8), -1, np.int32)}, "do not fit"),
        ({"cells_0": CELLS, "lists_0": np.zeros((1, 8), np.int32)}, "do not fit"),
        ({"cells_0": CELLS}, "do not fit"),
        ({"mean_0": np.zeros(5, np.float32)}, "do not fit"),
        ({"novelty_examples": np.zeros((2, 4096), np.int8)}, "do not fit"),
        ({"novelty_held_out": np.zeros(0, np.float32)}, "do not fit"),
        ({"slopes": np.ones(2, np.float32), "thresholds": np.ones(2, np.float32)}, "do not fit"),
        ({"bias": np.full(3, np.nan, np.float32)}, "finite"),
    ],
)
def test_a_newer_foreign_or_inconsistent_model_is_refused(model_path, tmp_path, changes, told):
    assert load_model(rewritten(model_path, tmp_path / "same.npz")).classifier.classes == (
        "ant",
        "bee",
        "cat",
    )
    with pytest.raises(UserError, match=told):
        load_model(rewritten(model_path, tmp_path / "changed.npz", **changes))


def test_a_cut_or_flipped_model_is_refused(model_path, tmp_path):
    content = bytearray(model_path.read_bytes())
    (tmp_path / "cut").write_bytes(content[:-100])
    content[len(content) // 2] ^= 1
    (tmp_path / "flipped").write_bytes(content)
    for name in ("cut", "flipped"):
        with pytest.raises(UserError, match="damaged"):
            load_model(tmp_path / name)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (self.path, "w")


def test_a_model_never_runs_code(model_path, tmp_path):
    trap = Trap(str(tmp_path / "sprung"))
    (tmp_path / "pickled.npz").write_bytes(pickle.dumps(trap))
    rewritten(model_path, tmp_path / "inside.npz", bias=np.array([trap]))
    for name in ("pickled.npz", "inside.npz"):
        with pytest.raises(UserError):
            load_model(tmp_path / name)
    assert not (tmp_path / "sprung").exists()


def test_a_model_that_unpacks_enormously_is_refused_unopened(tmp_path):
    with zipfile.ZipFile(tmp_path / "bomb.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("header.npy", bytes(20_000_000))
    with pytest.raises(UserError, match="implausible size"):
        load_model(tmp_path / "bomb.npz")


def test_a_codebook_is_read_from_every_kind_of_file(model_path, tmp_path):
    words = load_model(model_path).embedding.encoders[0].codebook.words
    savemat(tmp_path / "columns.mat", {"B": words.T})
    savemat(tmp_path / "rows.mat", {"dictionary": words, "size": 32})
    np.save(tmp_path / "words.npy", words)
    for path in (model_path, *tmp_path.iterdir()):
        (codebook,) = load_codebooks(str(path), resolve("llc"))
        np.testing.assert_array_equal(codebook.words, words)


def test_a_given_codebook_replaces_the_learned_one(run, images, model_path, tmp_path):
    outcome = run(images, codebook=model_path, seed=5, set={"codebook.words": 100})
    given = load_model(model_path).embedding.encoders[0].codebook.words
    np.testing.assert_array_equal(outcome.model.embedding.encoders[0].codebook.words, given)
    assert computed(tmp_path / "out")["codebook"] == 0


def test_a_large_codebook_keeps_its_lists_and_one_setting_searches_all_words(run, images, tmp_path):
    def features(**options):
        return run(images, **options).splits[0].test_features.compute()

    listed = features(set={"codebook.words": 512, "codebook.sample": 4000})
    model = (tmp_path / "out/model.npz").rename(tmp_path / "model.npz")
    with np.load(model) as file:
        assert (file["cells_0"].shape, file["lists_0"].shape) == ((64, 128), (64, 128))
        np.save(tmp_path / "words.npy", file["words_0"])
    np.testing.assert_array_equal(features(codebook=model), listed)
    exact, from_words = (
        features(codebook=given, set={"coding.search": "exhaustive"})
        for given in (model, tmp_path / "words.npy")
    )
    np.testing.assert_array_equal(exact, from_words)
    assert 0.9 < (exact * listed).sum(axis=1).mean() < 0.9999


def test_a_codebook_that_cannot_fit_is_refused_with_the_remedy(model_path, tmp_path):
    words = load_model(model_path).embedding.encoders[0].codebook.words
    for name, matrix in {"narrow": words[:, :64], "bytes": words * 512, "plain": words}.items():
        np.save(tmp_path / name, matrix)
    for path, settings, remedy in [
        (tmp_path / "narrow.npy", resolve("llc"), "128-value words"),
        (tmp_path / "bytes.npy", resolve("llc"), "Divide them"),
        (tmp_path / "plain.npy", resolve("llc", {"whitening.enabled": True}), "no whitening"),
        (model_path, resolve("llc", {"descriptor.root": True}), "--set descriptor.root=false"),
        (model_path, resolve("cvpr2010"), "--set descriptor.kind=sift"),
    ]:
        with pytest.raises(UserError, match=remedy):
            load_codebooks(str(path), settings)


def test_the_authors_codebook_fits_only_their_descriptor(shared_data):
    path = str(shared_data / "reference/Caltech101_SIFT_Kmeans_1024.mat")
    assert load_codebooks(path, resolve("cvpr2010"))[0].words.shape == (1024, 128)
    with pytest.raises(UserError, match="--preset cvpr2010"):
        load_codebooks(path, resolve("llc"))
