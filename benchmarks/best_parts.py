"""The default job from the best parts that a user could assemble, on all cores.

VLFeat's `vl_dsift` in fast mode, faiss for k-means and search, batched NumPy for LLC and pooling,
and LIBLINEAR. It skips weak patches, describes each image once, and keeps everything in memory.
Needs Debian's libvlfeat-dev and `faiss-cpu`.

    python -m benchmarks.best_parts IMAGES
"""

import ctypes
import ctypes.util
import functools
import json
import multiprocessing
import os
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import faiss
import numpy as np
from scipy import sparse
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

from llc_dask.images.catalogue import catalogue
from llc_dask.images.splitting import draw_split
from llc_dask.storage.location import Location

WORDS, NEIGHBOURS, BETA, SAMPLE, PADDING = 1024, 5, 0.03, 200_000, 8
# VLFeat's contrast is a sum over the patch. This cut drops a few more patches than ours.
MIN_CONTRAST = 0.0125
CORES = len(os.sched_getaffinity(0))
Patches = tuple[np.ndarray, np.ndarray, np.ndarray]  # strong descriptors, their cells, weak cells


class _Filter(ctypes.Structure):
    """The start of VlDsiftFilter, whose accessors are inline and so not in the library."""

    _fields_ = (
        ("size_steps_bounds_geometry", ctypes.c_int * 13),
        ("flat_window", ctypes.c_int),
        ("window_size", ctypes.c_double),
        ("count", ctypes.c_int),
        ("dimension", ctypes.c_int),
        ("frames", ctypes.POINTER(ctypes.c_double)),
        ("descriptors", ctypes.POINTER(ctypes.c_float)),
    )


_vl = ctypes.CDLL(ctypes.util.find_library("vl"))
_vl.vl_dsift_new_basic.restype = ctypes.POINTER(_Filter)


def vl_dsift(image: np.ndarray, use: Callable = lambda descriptors, frames: None) -> Patches:
    """`use` of views of the descriptors (n, 128) and frames (x, y, scale, contrast)."""
    handle = _vl.vl_dsift_new_basic(image.shape[1], image.shape[0], 4, 4)
    state = handle.contents
    state.flat_window = 1
    _vl.vl_dsift_process(handle, image.ctypes.data_as(ctypes.c_void_p))
    try:
        view = np.ctypeslib.as_array
        return use(
            view(state.descriptors, (state.count, 128)), view(state.frames, (state.count, 4))
        )
    finally:
        _vl.vl_dsift_delete(handle)


def read_grey(path: str) -> np.ndarray:
    image = cv2.imread(path, cv2.IMREAD_GRAYSCALE)
    if (scale := 300 / max(image.shape)) < 1:
        image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return image


def padded_and_smoothed(pixels: np.ndarray) -> np.ndarray:
    padded = cv2.copyMakeBorder(pixels, *[PADDING] * 4, cv2.BORDER_REPLICATE)
    return cv2.GaussianBlur(padded * np.float32(1 / 255), (0, 0), 4 / 6)


def describe(pixels: np.ndarray) -> Patches:
    def keep_strong(descriptors: np.ndarray, frames: np.ndarray) -> Patches:
        strong = frames[:, 3] > MIN_CONTRAST * max(np.ptp(pixels) / 255, 0.1)
        grid = ((frames[:, :2] - PADDING) * 4 / pixels.shape[::-1]).astype(int).clip(0, 3)
        cells = 4 * grid[:, 1] + grid[:, 0]
        return descriptors[strong], cells[strong], np.unique(cells[~strong])

    return vl_dsift(padded_and_smoothed(pixels), keep_strong)


class Encoder:
    def __init__(self, words: np.ndarray) -> None:
        self.index = faiss.IndexFlatL2(128)
        self.index.add(words)
        self.between = faiss.pairwise_distances(words, words)
        self.weak = self.code(np.zeros((1, 128), np.float32))

    def code(self, descriptors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        distances, nearest = self.index.search(descriptors, NEIGHBOURS)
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


def train_some(features: sparse.csr_matrix, labels: np.ndarray, part: int) -> tuple:
    """Every CORES-th class against the rest, since LIBLINEAR itself uses one core."""
    svm = LinearSVC(C=10, dual=True, tol=0.1)  # LIBLINEAR's own tolerance; scikit-learn's is slower
    svm.fit(features, np.where(labels % CORES == part, labels, -1))
    mine = svm.classes_ >= 0
    return svm.classes_[mine], svm.coef_[mine].astype(np.float32), svm.intercept_[mine]


def first_split(folder: Path) -> tuple[Sequence, Sequence, list[str]]:
    """The training and test images that `llc-dask run --train-per-class 30` takes."""
    images = catalogue(str(folder), scratch=Location.of(folder)).images
    protocol = {"train_per_class": 30, "test_per_class": None, "test_fraction": None}
    readable = {image.path: image.path for image in images}
    split = draw_split(images, readable, **protocol, seed=0, index=0, allow_lost=False)
    return split.train, split.test, list(split.classes)


def main(folder: Path) -> None:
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
    kmeans = faiss.Kmeans(128, WORDS, niter=10, nredo=3)
    kmeans.train(sample * np.float32(1 / 255))
    encode = Encoder(kmeans.centroids)
    marks.append(time.perf_counter())

    train_features = np.stack(in_parallel(lambda n: encode(restored(n)), len(train)))
    test_features = np.stack(
        in_parallel(lambda n: encode(describe(read_grey(test[n].location.url))), len(test))
    )
    marks.append(time.perf_counter())

    fit = functools.partial(train_some, sparse.csr_matrix(train_features), train_labels)
    order, weights, bias = map(np.concatenate, zip(*in_parallel(fit, CORES, 1), strict=True))
    marks.append(time.perf_counter())

    right = order[(test_features @ weights.T + bias).argmax(axis=1)] == test_labels
    accuracy = (np.bincount(test_labels, right) / np.bincount(test_labels)).mean()
    seconds = dict(zip(["describe", "codebook", "encode", "train"], np.diff(marks), strict=True))
    print(json.dumps({"mean_class_accuracy": accuracy, "stages": seconds}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
