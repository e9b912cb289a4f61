"""Large image sets from small ones. Every image really differs, or training would look easy."""

import multiprocessing
from pathlib import Path

import cv2
import numpy as np

Plan = tuple[Path, Path, int]  # an original, the image to make of it, and a seed


def crop_and_mirror(plan: Plan) -> None:
    source, target, seed = plan
    random, pixels = np.random.default_rng(seed), cv2.imread(str(source))
    kept = (random.uniform(0.7, 0.95, 2) * pixels.shape[:2]).astype(int)
    top, left = random.integers(pixels.shape[:2] - kept + 1)
    crop = pixels[top : top + kept[0], left : left + kept[1]][:, :: random.choice([1, -1])]
    cv2.imwrite(str(target), cv2.resize(crop, pixels.shape[1::-1]))


def turn_and_shrink(plan: Plan, side: int = 16) -> None:
    source, target, seed = plan
    random, pixels = np.random.default_rng(seed), cv2.imread(str(source), cv2.IMREAD_GRAYSCALE)
    centre = np.array(pixels.shape) / 2
    move = cv2.getRotationMatrix2D(centre, random.uniform(-15, 15), random.uniform(0.9, 1.2))
    move[:, 2] += random.uniform(-2, 2, 2)
    moved = cv2.warpAffine(pixels, move, pixels.shape)
    cv2.imwrite(str(target), cv2.resize(moved, (side, side), interpolation=cv2.INTER_AREA))


def write_set(classes: list[list[Path]], count: int, folder: Path, make=crop_and_mirror) -> Path:
    """`count` images, evenly over `classes` and their originals."""
    for label in range(len(classes)):
        (folder / f"{label:04}").mkdir(parents=True)

    def plan(number: int) -> Plan:
        turn, label = divmod(number, len(classes))
        source = classes[label][turn % len(classes[label])]
        return source, folder / f"{label:04}/{number:07}{source.suffix}", number

    with multiprocessing.Pool(initializer=cv2.setNumThreads, initargs=[1]) as pool:
        for _ in pool.imap_unordered(make, map(plan, range(count)), 256):
            pass
    return folder


def classes_in(folder: Path) -> list[list[Path]]:
    return [sorted(one.glob("*.*g")) for one in sorted(folder.iterdir()) if one.is_dir()]


def divided(classes: list[list[Path]], count: int) -> list[list[Path]]:
    """`count` classes, each a part of one of `classes`."""
    parts = -(-count // len(classes))
    return [classes[n % len(classes)][n // len(classes) :: parts] for n in range(count)]
