import numpy as np
import pytest

from llc_dask import DenseSIFT, LLCClassifier, LLCEncoder, Patches, StreamingSVC, UserError
from tests.support import llc_dask, stripes

LABELS = np.arange(24) % 2
LOOKS = np.random.default_rng(0).normal(size=(2, 64))


def patches(label, seed, scale=1.0):
    """Both classes have the same two looks, on opposite sides."""
    random = np.random.default_rng(seed)
    centres = random.uniform(0, (200, 100), (40 + seed, 2))
    looks = LOOKS[(centres[:, 0] > 100) ^ label] + random.normal(0, 0.3, (len(centres), 64))
    return Patches(scale * looks, centres, (100, 200))


def accuracy(encoder, scale=1.0):
    every = [patches(label, seed, scale) for seed, label in enumerate(LABELS)]
    features = encoder.fit(every[:12]).transform(every)
    return StreamingSVC().fit(features[:12], LABELS[:12]).score(features[12:], LABELS[12:])


@pytest.mark.parametrize("scale", [1e-4, 1, 500])
def test_the_pyramid_sees_where_they_lie_at_any_scale(scale):
    assert accuracy(LLCEncoder(words=8), scale) == 1


def test_without_the_pyramid_it_takes_position():
    assert accuracy(LLCEncoder(words=8, levels=[1])) < 0.8
    assert accuracy(LLCEncoder(words=8, levels=[1], settings={"descriptor.position": 2})) == 1


def test_an_encoder_is_saved_and_takes_an_image_with_no_descriptors(tmp_path):
    every = [patches(0, 0), Patches(np.zeros((0, 64)), [], (9, 9))]
    encoder = LLCEncoder(words=8).fit(every)
    encoder.save(tmp_path / "model.npz")
    features = LLCEncoder.load(tmp_path / "model.npz").transform(every)
    np.testing.assert_array_equal(features, encoder.transform(every))
    assert features.shape == (2, 21 * 8) and not features[1].any()


def test_an_embedding_without_labels_encodes_but_does_not_predict(images, tmp_path):
    model = tmp_path / "model.npz"
    LLCEncoder(words=8).fit([stripes(0, 0), stripes(1, 0)]).save(model)
    told = llc_dask("encode", model, images, "--out", tmp_path / "f.mat").stderr
    assert "Wrote 36 × 168" in told
    assert "without labels" in llc_dask("predict", model, images, expect=2).stderr
    with pytest.raises(UserError, match="without labels"):
        LLCClassifier.load(model)


def test_bare_descriptors_are_not_taken_for_images():
    images = [stripes(kind, 0, (40 + 9 * kind, 64)) for kind in range(3)]
    LLCEncoder(words=8).fit([image / 255 for image in images])
    for bare in ([patches(0, seed) for seed in range(3)], DenseSIFT().transform(images)):
        with pytest.raises(UserError, match=r"Patches\(descriptors, centres, size\)"):
            LLCEncoder(words=8).fit([one.descriptors for one in bare])


def test_mistakes_are_told():
    encoder = LLCEncoder(words=8).fit([patches(0, 0)])
    with pytest.raises(UserError, match="have 3 values"):
        encoder.transform([Patches(np.ones((1, 3)), [[0, 0]], (9, 9))])
    with pytest.raises(UserError, match="not for images"):
        encoder.transform([stripes(0, 0)])
    with pytest.raises(UserError, match="height and width"):
        Patches(np.ones((1, 3)), [[150, 20]], (200, 100))
    with pytest.raises(UserError, match=r"centres \(n, 2\)"):
        Patches(np.ones((2, 3)), [[0, 0]], (9, 9))
