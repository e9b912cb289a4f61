"""The `llc` job from the best parts that a user could assemble, on all cores.

VLFeat's `vl_dsift` in fast mode, faiss for k-means and search, batched NumPy for LLC and pooling,
and LIBLINEAR. It skips weak patches, describes each image once, and keeps everything in memory.
Needs Debian's libvlfeat-dev and `faiss-cpu`.

    python -m benchmarks.peers.best_parts IMAGES [ivf]
"""

import ctypes
import ctypes.util
import functools
import sys
from collections.abc import Callable
from pathlib import Path

import cv2
import faiss
import numpy as np
from scipy import sparse
from sklearn.svm import LinearSVC

from benchmarks.peers.job import (
    CORES,
    NEIGHBOURS,
    WORDS,
    Encoder,
    Patches,
    finest_cells,
    in_parallel,
    run,
)

PADDING = 8
# VLFeat's contrast is a sum over the patch. This cut drops a few more patches than ours.
MIN_CONTRAST = 0.0125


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


vl = ctypes.CDLL(ctypes.util.find_library("vl"))
vl.vl_dsift_new_basic.restype = ctypes.POINTER(_Filter)


def vl_dsift(
    image: np.ndarray, use: Callable = lambda descriptors, frames: None, bin_px: int = 4
) -> Patches:
    """`use` of views of the descriptors (n, 128) and frames (x, y, scale, contrast)."""
    handle = vl.vl_dsift_new_basic(image.shape[1], image.shape[0], 4, bin_px)
    state = handle.contents
    state.flat_window = 1
    vl.vl_dsift_process(handle, image.ctypes.data_as(ctypes.c_void_p))
    try:
        view = np.ctypeslib.as_array
        return use(
            view(state.descriptors, (state.count, 128)), view(state.frames, (state.count, 4))
        )
    finally:
        vl.vl_dsift_delete(handle)


def padded_and_smoothed(pixels: np.ndarray) -> np.ndarray:
    padded = cv2.copyMakeBorder(pixels, *[PADDING] * 4, cv2.BORDER_REPLICATE)
    return cv2.GaussianBlur(padded * np.float32(1 / 255), (0, 0), 4 / 6)


def describe(pixels: np.ndarray) -> Patches:
    def keep_strong(descriptors: np.ndarray, frames: np.ndarray) -> Patches:
        strong = frames[:, 3] > MIN_CONTRAST * max(np.ptp(pixels) / 255, 0.1)
        cells = finest_cells(frames[:, :2] - PADDING, pixels)
        return descriptors[strong], cells[strong], np.unique(cells[~strong])

    return vl_dsift(padded_and_smoothed(pixels), keep_strong)


def learn_words(sample: np.ndarray) -> np.ndarray:
    kmeans = faiss.Kmeans(128, WORDS, niter=10, nredo=3)
    kmeans.train(sample)
    return kmeans.centroids


def encoder(words: np.ndarray) -> Encoder:
    index = faiss.IndexFlatL2(128)
    index.add(words)
    return Encoder(words, lambda descriptors: index.search(descriptors, NEIGHBOURS))


def ivf_encoder(words: np.ndarray) -> Encoder:
    """Of 16 to 128 cells, this was the fastest to find as many true neighbours as we do."""
    index = faiss.index_factory(128, "IVF64,Flat")
    index.cp.min_points_per_centroid, index.nprobe = 1, 8
    index.train(words)
    index.add(words)
    return Encoder(words, lambda descriptors: index.search(descriptors, NEIGHBOURS))


def train(features: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    fit = functools.partial(train_some, sparse.csr_matrix(features), labels)
    classes, weights, bias = map(np.concatenate, zip(*in_parallel(fit, CORES, 1), strict=True))
    return weights[classes.argsort()], bias[classes.argsort()]


def train_some(features: sparse.csr_matrix, labels: np.ndarray, part: int) -> tuple:
    """Every CORES-th class against the rest, since LIBLINEAR itself uses one core."""
    # LIBLINEAR's own tolerance; scikit-learn's is slower.
    svm = LinearSVC(C=10, dual=True, tol=0.1, random_state=0)
    svm.fit(features, np.where(labels % CORES == part, labels, -1))
    mine = svm.classes_ >= 0
    return svm.classes_[mine], svm.coef_[mine].astype(np.float32), svm.intercept_[mine]


if __name__ == "__main__":
    run(Path(sys.argv[1]), describe, learn_words, ivf_encoder if sys.argv[2:] else encoder, train)
