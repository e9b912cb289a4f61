import io

import cv2
import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_sample_images

from benchmarks.trust import copies_in, copy_of
from llc_dask.splitting import fingerprints
from llc_dask.splitting.fingerprints import NEIGHBOURS, Fingerprints, candidates_in, leaves_of
from llc_dask.storage.location import Location

PHOTOS = [
    Image.fromarray(photo[top : top + 197, left : left + 251])
    for photo in load_sample_images().images
    for top, left in [(120, 60), (200, 330), (128, 64)]
]


def saved(image, kind="JPEG", **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def exposures(count, scene=PHOTOS[0], qualities=(90,), seed=0):
    noises = np.random.default_rng(seed).normal(0, 3, (count, scene.height, scene.width, 1))
    frames = (Image.fromarray((scene + noise).clip(0, 255).astype("u1")) for noise in noises)
    return [saved(one, quality=qualities[n % len(qualities)]) for n, one in enumerate(frames)]


@pytest.fixture
def copies_among(tmp_path):
    """The sets of positions among the files. By default they are of one class."""

    def find(files, labels=None):
        stranger = saved(Image.linear_gradient("L"))
        for number, data in enumerate([*files, stranger]):
            label = labels[number] if labels and data is not stranger else "a"
            (folder := tmp_path / "images" / label).mkdir(parents=True, exist_ok=True)
            (folder / f"{number}.jpg").write_bytes(data)
        sets, _ = copies_in(tmp_path / "images", Location.of(tmp_path / "cache"))
        return {tuple(sorted(int(path[:-4].split("/")[-1]) for path in its)) for its in sets}

    return find


@pytest.mark.parametrize(
    "copy",
    [
        lambda image: saved(image.reduce(2)),
        lambda image: saved(image.resize((224, 224))),
        lambda image: saved(image.resize((700, 549)), "PNG"),
        lambda image: saved(image, quality=60),
        lambda image: saved(image, "WEBP"),
        lambda image: saved(image, "BMP"),
        lambda image: saved(image.transpose(Image.Transpose.ROTATE_90).reduce(2)),
        lambda image: saved(image.transpose(Image.Transpose.FLIP_LEFT_RIGHT), "PNG"),
    ],
)
def test_copies_are_found_and_shifted_views_are_not(copies_among, copy):
    files = [saved(image, "PNG") for image in PHOTOS] + list(map(copy, PHOTOS))
    assert copies_among(files) == {(n, n + len(PHOTOS)) for n in range(len(PHOTOS))}


def test_all_poses_are_copies_within_a_class_and_none_between_classes(copies_among):
    poses = [
        saved(pose, quality=90)
        for photo in PHOTOS[:2]
        for pose in [photo, *map(photo.transpose, Image.Transpose)]
    ]
    assert copies_among(poses, "aaaaaaaa" + "abcdefgh") == {tuple(range(8))}


def test_many_versions_of_one_picture_are_one_set(copies_among):
    files = [saved(PHOTOS[0], quality=quality) for quality in range(55, 100, 5)]
    assert copies_among(files) == {tuple(range(9))}


def test_a_scratch_or_another_hue_makes_another_picture(copies_among):
    plate = np.array(PHOTOS[0].convert("L").convert("RGB")) // 2 + 64
    scratched = cv2.line(plate.copy(), (60, 60), (90, 80), (230, 230, 230), 1)
    tinted = (plate + np.array([30, -15, 0])).astype(np.uint8)
    assert not copies_among([saved(Image.fromarray(one)) for one in (plate, scratched, tinted)])


def test_flat_pictures_and_smooth_ones_are_no_copies(copies_among):
    noise = np.random.default_rng(0).normal(0, 2, (6, 64, 64))
    ramp = np.linspace(100, 110, 64)
    pictures = [*(128 + noise[:3]), *(ramp + noise[3:]), np.full((9, 9), 255), np.full((7, 7), 255)]
    assert not copies_among([saved(Image.fromarray(one.astype(np.uint8))) for one in pictures])


@pytest.mark.parametrize(("count", "qualities"), [(4, [90]), (11, [75]), (40, range(58, 98))])
def test_separate_exposures_are_no_copies(copies_among, count, qualities):
    assert not copies_among(exposures(count, qualities=qualities))


def test_copies_are_found_among_many_exposures(copies_among):
    files = exposures(200)
    files += [copy_of(files[n], n % 3) for n in range(30)]
    assert copies_among(files) == {(n, 200 + n) for n in range(30)}


def test_exposures_without_witnesses_do_not_swallow_their_class(copies_among):
    (members,) = copies_among(exposures(3), "bbb")
    assert len(members) == 2


def test_a_slow_drift_makes_no_chain(copies_among):
    first, last = PHOTOS[:2]
    fading = (Image.blend(first, last, share) for share in np.linspace(0, 0.4, 150))
    sets = copies_among([saved(one.resize((200 + n, 160))) for n, one in enumerate(fading)])
    assert max(map(len, sets), default=0) <= NEIGHBOURS


def alike(count, lossless=False):
    random = np.random.default_rng(0)
    values = random.integers(-2000, 2000, (12, 12)) + random.integers(0, 20, (count, 12, 12))
    zeros = np.zeros(count, int)
    return Fingerprints(values.astype("i2"), zeros, zeros, np.full(count, lossless), zeros)


def test_alike_images_give_a_linear_number_of_pairs():
    assert 0 < len(candidates_in(alike(3000))) <= 2 * 3000
    assert not candidates_in(alike(3000, lossless=True))


def test_leaves_are_bounded_and_keep_copies_together(monkeypatch):
    monkeypatch.setattr(fingerprints, "_LEAF_SIZE", 100)
    random = np.random.default_rng(0)
    values = np.tile(random.normal(0, 1000, (1000, 12, 12)), (2, 1, 1))
    values[1000:] = -values[1000:].swapaxes(1, 2) + random.normal(0, 10, (1000, 12, 12))
    leaves = list(leaves_of(values.astype("i2"), np.arange(2000)))
    assert max(map(len, leaves)) <= 100 and sum(map(len, leaves)) == 2 * 2000
    assert len({n for leaf in leaves for n in np.intersect1d(leaf, leaf - 1000)}) >= 990
