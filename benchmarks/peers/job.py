"""The `llc` job around other libraries' parts: on all cores, in memory, with our split."""

import json
import multiprocessing
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np
from sklearn.metrics import euclidean_distances
from threadpoolctl import threadpool_limits

from llc_dask.datasets.catalogue import catalogue
from llc_dask.splitting.relations import Relations
from llc_dask.splitting.splits import Protocol, draw_split
from llc_dask.storage.location import Location

WORDS, NEIGHBOURS, BETA, SAMPLE = 1024, 5, 0.03, 200_000
CORES = len(os.sched_getaffinity(0))
Patches = tuple[np.ndarray, np.ndarray, np.ndarray]  # strong descriptors, their cells, weak cells


def read_grey(path: str) -> np.ndarray:
    image = cv2.imread(path, cv2.IMREAD_GRAYSCALE)
    if (scale := 300 / max(image.shape)) < 1:
        image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return image


def finest_cells(centres: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    grid = (centres * 4 / pixels.shape[::-1]).astype(int).clip(0, 3)
    return 4 * grid[:, 1] + grid[:, 0]


class Encoder:
    """LLC and pooling in batched NumPy. `search` gives squared distances and words, each (n, k)."""

    def __init__(self, words: np.ndarray, search: Callable) -> None:
        self.search = search
        self.between = euclidean_distances(words, squared=True)
        self.weak = self.code(np.zeros((1, 128), np.float32))

    def code(self, descriptors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        distances, nearest = self.search(descriptors)
        between = self.between[nearest[:, :, None], nearest[:, None, :]]
        systems = (distances[:, :, None] + distances[:, None, :] - between) / 2
        systems += (BETA * distances.sum(axis=1) + 1e-9)[:, None, None] * np.eye(
            NEIGHBOURS, dtype="f4"
        )
        weights = np.linalg.solve(systems, np.ones((*nearest.shape, 1), np.float32))[..., 0]
        return nearest, weights / weights.sum(axis=1, keepdims=True)

    def __call__(self, patches: Patches) -> np.ndarray:
        descriptors, cells, weak_cells = patches
        fine = np.zeros((16, WORDS), np.float32)
        fine[weak_cells[:, None], self.weak[0]] = self.weak[1].clip(0)
        nearest, weights = self.code(descriptors)
        np.maximum.at(fine.ravel(), (cells[:, None] * WORDS + nearest).ravel(), weights.ravel())
        middle = fine.reshape(2, 2, 2, 2, WORDS).max(axis=(1, 3))
        feature = np.concatenate([fine.max(axis=0), middle.ravel(), fine.ravel()])
        return feature / np.linalg.norm(feature)


def in_parallel(function: Callable, count: int, chunk: int = 16) -> list:
    """`function` of 0 to `count`, in forked processes that inherit all that it refers to."""
    global _work
    _work = function
    with threadpool_limits(1), multiprocessing.get_context("fork").Pool(CORES) as pool:
        return pool.map(_call, range(count), chunk)


def _call(number: int) -> object:
    return _work(number)


def first_split(folder: Path) -> tuple[Sequence, Sequence, list[str]]:
    """The split of `llc-dask run --train-per-class 30`, but for where copies go."""
    images = catalogue(str(folder), scratch=Location.of(folder)).images
    split = draw_split(images, Protocol(train_per_class=30), Relations())
    return split.train, split.test, list(split.classes)


def run(
    folder: Path,
    describe: Callable[[np.ndarray], Patches],
    learn_words: Callable[[np.ndarray], np.ndarray],
    encoder: Callable[[np.ndarray], Encoder],
    train_svm: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]],
) -> None:
    """Print the accuracy and the stages' seconds as JSON. Each image is described once."""
    cv2.setNumThreads(1)
    train, test, classes = first_split(folder)
    train_labels, test_labels = (
        np.array([classes.index(image.label) for image in side]) for side in (train, test)
    )
    marks = [time.perf_counter()]

    def stored(number: int) -> tuple:
        descriptors, *cells = describe(read_grey(train[number].location.url))
        return (descriptors * 255 + 0.5).astype(np.uint8), *cells

    def restored(number: int) -> Patches:
        return described[number][0] * np.float32(1 / 255), *described[number][1:]

    described = in_parallel(stored, len(train))
    marks.append(time.perf_counter())

    random, each = np.random.default_rng(0), SAMPLE // len(train)
    sample = np.vstack([one[0][random.permutation(len(one[0]))[:each]] for one in described])
    encode = encoder(learn_words(sample * np.float32(1 / 255)))
    marks.append(time.perf_counter())

    train_features = np.stack(in_parallel(lambda n: encode(restored(n)), len(train)))
    test_features = np.stack(
        in_parallel(lambda n: encode(describe(read_grey(test[n].location.url))), len(test))
    )
    marks.append(time.perf_counter())

    weights, bias = train_svm(train_features, train_labels)
    marks.append(time.perf_counter())

    right = (test_features @ weights.T + bias).argmax(axis=1) == test_labels
    print_result(right, test_labels, marks)


def print_result(right: np.ndarray, labels: np.ndarray, marks: list[float]) -> None:
    """As JSON: the accuracy on test images, and the stages' seconds between the `marks`."""
    accuracy = (np.bincount(labels, right) / np.bincount(labels)).mean()
    seconds = dict(zip(["describe", "codebook", "encode", "train"], np.diff(marks), strict=True))
    print(json.dumps({"mean_class_accuracy": accuracy, "stages": seconds}))
