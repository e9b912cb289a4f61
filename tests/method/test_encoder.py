import numpy as np
import pytest
from scipy.io import loadmat

from examples.llc_in_numpy import max_pool, pyramid
from llc_dask.kernels.describing.authors_sift import authors_sift
from llc_dask.kernels.pooling.residuals import damp_residuals
from llc_dask.method.codebook import Codebook
from llc_dask.method.descriptors.base import Descriptors
from llc_dask.method.encoder import ChannelEncoder, encode_image
from llc_dask.method.k_means import learn_channel
from llc_dask.method.normaliser import Normaliser, Pooled
from llc_dask.overrides import resolve
from tests.support import SMALL, stripes

REFERENCES = ["accordion", "airplanes", "faces", "yin_yang"]


def channel(preset="llc", **changes):
    return next(iter(resolve(preset, changes).channels.values()))


def half_blank():
    pixels = stripes(0, 0, (140, 200))
    pixels[:, 120:] = 128
    return pixels


def trained(**changes):
    settings = channel(**SMALL, **changes)
    descriptors = settings.descriptor.describe(half_blank())
    codebook = learn_channel(descriptors.values, settings, seed=0)
    return ChannelEncoder(settings, codebook), descriptors


def codes_of(encoder, values):
    return encoder.coder.solve(encoder.coder.search(encoder.project(values)))


def dense_codes(encoder, descriptors):
    """Every patch's code over all words, the weak ones as explicit zero descriptors."""
    values = np.zeros((len(descriptors.centres), descriptors.values.shape[1]), np.uint8)
    values[: len(descriptors.values)] = descriptors.values
    codes = np.zeros((len(values), len(encoder.codebook.words)))
    words, weights = codes_of(encoder, values)
    np.add.at(codes, (np.arange(len(codes))[:, None], words), weights)
    return codes


@pytest.mark.parametrize("pooling", ["max", "mean"])
@pytest.mark.parametrize("coding", ["llc", "llc-exact", "vq", "sparse"])
def test_fused_pooling_matches_the_obvious_version(coding, pooling):
    encoder, descriptors = trained(
        coding={"method": coding}, pooling={"method": pooling, "levels": "1,3x1,8"}
    )
    assert 1024 < len(descriptors.values) < len(descriptors.centres)
    codes = dense_codes(encoder, descriptors)
    where = descriptors.centres, (140, 200), [(1, 1), (3, 1), (8, 8)]
    means = [codes[cell].mean(axis=0) for cell in pyramid(*where)]
    expected = max_pool(codes, *where) if pooling == "max" else means
    np.testing.assert_allclose(encode_image(descriptors, encoder), np.ravel(expected), atol=1e-4)


@pytest.mark.parametrize(
    ("coding", "count"), [("llc", 3), ("llc-exact", 3), ("vq", 1), ("sparse", 3)]
)
def test_residuals_go_to_the_words_that_a_code_weighs_most(coding, count):
    encoder, _ = trained(
        coding={"method": coding, "neighbours": 3}, pooling={"method": "residual", "levels": 1}
    )
    # Another image, since k-means makes its own sample's residuals cancel.
    descriptors = encoder.settings.descriptor.describe(stripes(0, 1, (80, 90)))
    rows, words = descriptors.values / 255, encoder.codebook.words
    expected = np.zeros((1, *words.shape), np.float32)
    for row, code in zip(rows, dense_codes(encoder, descriptors), strict=False):
        used = np.flatnonzero(code) if coding == "llc" else np.flatnonzero(code > 0)
        chosen = sorted(used, key=lambda word: -code[word])[:count]
        nearest = np.square(row - words).sum(axis=1).argmin()
        for word in chosen + [nearest] * (count - len(chosen)):
            expected[0, word] += row - words[word]
    damp_residuals(expected)
    np.testing.assert_allclose(encode_image(descriptors, encoder), expected.ravel(), atol=1e-3)
    assert not encoder.settings.pooling.sqrt


def test_hard_assignment_is_the_best_single_word():
    encoder, descriptors = trained(coding={"method": "vq", "search": "exhaustive"})
    rows = descriptors.values / 255
    errors = np.square(rows[:, None] - encoder.codebook.words).sum(axis=2)
    np.testing.assert_array_equal(
        dense_codes(encoder, descriptors)[: len(rows)], np.eye(32)[errors.argmin(1)]
    )
    assert encoder.settings.pooling.sqrt


def test_the_sparse_dictionary_has_unit_words():
    encoder, _ = trained(coding={"method": "sparse"})
    np.testing.assert_allclose(np.linalg.norm(encoder.codebook.words, axis=1), 1, atol=1e-5)


def test_unit_length_scales_the_whitened_look_and_not_the_position():
    whitening = {"enabled": True, "components": 10, "unit_length": True}
    encoder, descriptors = trained(whitening=whitening, descriptor={"position": 2})
    looks, places = np.split(descriptors.values / 255, [128], axis=1)
    whitened = (looks - encoder.codebook.projection.mean) @ encoder.codebook.projection.axes
    expected = np.hstack([whitened / np.linalg.norm(whitened, axis=1, keepdims=True), 2 * places])
    rows = encoder.project(descriptors.values)
    np.testing.assert_allclose(rows, expected, atol=1e-4)


def test_root_sift_is_the_root_of_each_share():
    encoder, descriptors = trained(descriptor={"root": True})
    shares = descriptors.values / descriptors.values.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(encoder.project(descriptors.values), np.sqrt(shares), atol=1e-6)


@pytest.mark.parametrize("shape", [(1, 1), (30, 30)])
@pytest.mark.parametrize("coding", ["llc", "llc-exact", "vq", "sparse"])
def test_a_blank_image_has_a_finite_feature(coding, shape):
    encoder, _ = trained(coding={"method": coding}, pooling={"method": "mean"})
    pooled = encode_image(np.zeros(shape, np.uint8), encoder)
    assert np.isfinite(normalised(Normaliser(False, 1), pooled[None])).all()


def rounded(vectors, bits=32):
    return Pooled.of(vectors, vectors.shape, bits)


def normalised(normaliser, vectors):
    out = np.empty_like(vectors)
    normaliser.write(rounded(vectors), out)
    return out


@pytest.mark.parametrize(("bits", "highest"), [(8, 127), (16, 32767), (32, 2**24)])
def test_rounding_keeps_each_root_to_half_a_level(bits, highest):
    vectors = np.random.default_rng(0).normal(size=(4, 99)).astype(np.float32) ** 3
    vectors[1], vectors[2] = 0, -np.abs(vectors[2]) / 1e6
    back = rounded(vectors, bits).values()
    roots = [np.sign(part) * np.sqrt(np.abs(part)) for part in (vectors, back)]
    peaks = np.abs(roots[0]).max(axis=1, keepdims=True)
    assert (np.abs(roots[0] - roots[1]) <= peaks * (0.5 / highest + 1e-6)).all()


def test_the_root_then_standardising_then_l2():
    pooled = np.random.default_rng(0).random((30, 9), np.float32)
    normaliser = Normaliser(True, 1).standardising(map(rounded, np.split(pooled, 3)))
    expected = (np.sqrt(pooled) - np.sqrt(pooled).mean(axis=0)) / np.sqrt(pooled).std(axis=0)
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    np.testing.assert_allclose(normalised(normaliser, pooled), expected, atol=1e-5)


def test_a_dimension_that_was_constant_in_training_does_not_explode():
    pooled = np.random.default_rng(0).random((30, 9), np.float32)
    pooled[:, :2] = 0, 0.3
    normaliser = Normaliser(False, 1).standardising([rounded(pooled)])
    assert not normalised(normaliser, np.ones((1, 9), np.float32))[0, :2].any()


@pytest.fixture(scope="module")
def authors_encoder(shared_data):
    words = loadmat(shared_data / "reference/Caltech101_SIFT_Kmeans_1024.mat")["B"].T
    return ChannelEncoder(channel("cvpr2010"), Codebook(words.astype(np.float32)))


def unit(vector):
    return vector / np.linalg.norm(vector)


@pytest.mark.parametrize("name", REFERENCES)
def test_codes_and_feature_match_the_authors_release(shared_data, authors_encoder, name):
    reference = np.load(shared_data / f"reference/authors_{name}.npz")
    values, centres = reference["descriptors"], np.c_[reference["x"], reference["y"]]
    descriptors = Descriptors(255 * values, centres, reference["image"].shape)
    words, weights = codes_of(authors_encoder, descriptors.values)
    order = words.argsort(axis=1)
    words, weights = (np.take_along_axis(part, order, 1) for part in (words, weights))

    same = (words == reference["words"]).all(axis=1)
    np.testing.assert_allclose(weights[same], reference["weights"][same], atol=1e-3)
    ours, theirs = (
        np.square(authors_encoder.codebook.words[chosen[~same]] - values[~same, None]).sum((1, 2))
        for chosen in (words, reference["words"])
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-6)  # any other choice is a tie
    feature = unit(encode_image(descriptors, authors_encoder))
    np.testing.assert_allclose(feature, reference["feature"], atol=1e-3)


@pytest.mark.parametrize("name", REFERENCES)
def test_the_preset_meets_the_authors_release_from_pixels(shared_data, authors_encoder, name):
    reference = np.load(shared_data / f"reference/authors_{name}.npz")
    rounded = authors_encoder.settings.descriptor.describe(reference["image"])
    stored = np.zeros((len(rounded.centres), 128))
    stored[: len(rounded.values)] = rounded.values / 255
    by_position = np.lexsort(rounded.centres.T[::-1])
    np.testing.assert_allclose(stored[by_position], reference["descriptors"], atol=0.51 / 255)
    assert unit(encode_image(rounded, authors_encoder)) @ reference["feature"] >= 0.99

    values, centres = authors_sift(reference["image"] / np.float32(255))
    unrounded = Descriptors(255 * values, centres, rounded.size)
    assert unit(encode_image(unrounded, authors_encoder)) @ reference["feature"] >= 0.9999
