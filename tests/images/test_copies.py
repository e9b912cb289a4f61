import io

import cv2
import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_sample_images

from llc_dask.images.copies import GLANCE, are_copies, glance_of, likely_pairs
from llc_dask.images.decoding import decode

PHOTOS = [
    Image.fromarray(photo[top : top + 197, left : left + 251])
    for photo in load_sample_images().images
    for top, left in [(120, 60), (200, 330), (128, 64)]
]


def saved(image, kind="JPEG", **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def copies_among(files):
    glances = [glance_of(decode(data, longest_side=GLANCE.longest_side)) for data in files]
    return {
        (a, b)
        for a, b in likely_pairs(b"".join(glances), np.zeros(len(files))).tolist()
        if are_copies(files[a], files[b])
    }


@pytest.mark.parametrize(
    "copy",
    [
        lambda image: saved(image.reduce(2)),
        lambda image: saved(image.resize((224, 224))),
        lambda image: saved(image.resize((700, 549)), "PNG"),
        lambda image: saved(image, quality=60),
        lambda image: saved(image, "WEBP"),
        lambda image: saved(image, "BMP"),
    ],
)
def test_copies_are_found_and_shifted_views_are_not(copy):
    files = [saved(image, "PNG") for image in PHOTOS] + list(map(copy, PHOTOS))
    assert copies_among(files) == {(n, n + len(PHOTOS)) for n in range(len(PHOTOS))}


def test_a_scratch_or_another_hue_makes_another_picture():
    plate = np.array(PHOTOS[0].convert("L").convert("RGB")) // 2 + 64
    scratched = cv2.line(plate.copy(), (60, 60), (90, 80), (230, 230, 230), 1)
    tinted = (plate + np.array([30, -15, 0])).astype(np.uint8)
    assert not copies_among([saved(Image.fromarray(one)) for one in (plate, scratched, tinted)])


def test_flat_pictures_and_smooth_ones_are_no_copies():
    noise = np.random.default_rng(0).normal(0, 2, (6, 64, 64))
    ramp = np.linspace(100, 110, 64)
    pictures = [*(128 + noise[:3]), *(ramp + noise[3:]), np.full((9, 9), 255), np.full((7, 7), 255)]
    assert not copies_among([saved(Image.fromarray(one.astype(np.uint8))) for one in pictures])


def test_alike_images_give_a_linear_number_of_pairs():
    random = np.random.default_rng(0)
    glances = random.integers(40, 200, 64) + random.integers(0, 2, (3000, 64))
    glances = glances.astype(np.uint8).tobytes()
    assert 2900 < len(likely_pairs(glances, np.zeros(3000))) <= 2 * 3000
    assert not len(likely_pairs(glances, np.full(3000, 28 * 28)))
