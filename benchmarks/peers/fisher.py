"""Fisher vectors as VLFeat's recognition example makes them for Caltech-101, on all cores.

`vl_dsift` with bins of 8 px, every 4 px, at 7 scales; PCA to 80, and each patch's position;
`vl_gmm` with 256 Gaussians, from 1,000 patches for each; the improved `vl_fisher`; and LIBLINEAR.
Needs Debian's libvlfeat-dev and `faiss-cpu`.

    python -m benchmarks.peers.fisher IMAGES
"""

import ctypes
import sys
import time
from pathlib import Path

import cv2
import numpy as np

from benchmarks.peers.best_parts import train, vl, vl_dsift
from benchmarks.peers.job import first_split, in_parallel, print_result

SCALES = 2 ** -np.arange(0, 3.5, 0.5)
COMPONENTS, GAUSSIANS, SAMPLE, ITERATIONS = 80, 256, 256_000, 100
_FLOAT, _FROM_K_MEANS, _IMPROVED = 1, 0, 3
_size, _pointer = ctypes.c_uint64, ctypes.c_void_p


def describe(path: str) -> tuple[np.ndarray, np.ndarray]:
    """Descriptors (n, 128), and their positions about the image's centre."""
    image, found = cv2.imread(path, cv2.IMREAD_GRAYSCALE) * np.float32(1 / 255), []
    for scale in SCALES * min(1, 480 / len(image)):
        small = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        if min(small.shape) > 25:
            rows, places = vl_dsift(small, lambda d, frames: (d.copy(), frames[:, :2].copy()), 8)
            found.append((rows, (places / small.shape[::-1] - 0.5).astype(np.float32)))
    return tuple(map(np.vstack, zip(*found, strict=True)))


def learn_mixture(points: np.ndarray) -> list[ctypes.c_void_p]:
    """Its means, variances and priors, which VLFeat keeps. It uses all cores by itself."""
    for name in ("new", "get_means", "get_covariances", "get_priors"):
        getattr(vl, f"vl_gmm_{name}").restype = _pointer
    gmm = _pointer(vl.vl_gmm_new(_FLOAT, _size(points.shape[1]), _size(GAUSSIANS)))
    vl.vl_gmm_set_initialization(gmm, _FROM_K_MEANS)
    vl.vl_gmm_set_max_num_iterations(gmm, _size(ITERATIONS))
    vl.vl_gmm_set_covariance_lower_bound(gmm, ctypes.c_double(1e-4 * points.var(axis=0).max()))
    vl.vl_gmm_cluster(gmm, points.ctypes.data_as(_pointer), _size(len(points)))
    parts = vl.vl_gmm_get_means, vl.vl_gmm_get_covariances, vl.vl_gmm_get_priors
    return [_pointer(part(gmm)) for part in parts]


def fisher_vector(points: np.ndarray, mixture: list[ctypes.c_void_p]) -> np.ndarray:
    vector, (means, *others) = np.empty(2 * GAUSSIANS * points.shape[1], np.float32), mixture
    shape, data = map(_size, (points.shape[1], GAUSSIANS)), points.ctypes.data_as(_pointer)
    target = vector.ctypes.data_as(_pointer)
    vl.vl_fisher_encode(target, _FLOAT, means, *shape, *others, data, _size(len(points)), _IMPROVED)
    return vector


def main(folder: Path) -> None:
    cv2.setNumThreads(1)
    trained, tested, classes = first_split(folder)
    paths = [image.location.url for image in (*trained, *tested)]
    labels = np.array([classes.index(image.label) for image in (*trained, *tested)])
    count, marks = len(trained), [time.perf_counter()]

    def draw(number: int) -> np.ndarray:
        rows = np.hstack(describe(paths[number]))
        return np.random.default_rng(number).permutation(rows)[: SAMPLE // count]

    sample = np.vstack(in_parallel(draw, count))
    marks.append(time.perf_counter())
    mean = sample[:, :-2].mean(axis=0)
    axes = np.linalg.eigh(np.cov(sample[:, :-2].T))[1][:, -COMPONENTS:].astype(np.float32)

    def points(rows: np.ndarray, places: np.ndarray) -> np.ndarray:
        return np.hstack([(rows - mean) @ axes, places])

    mixture = learn_mixture(points(sample[:, :-2], sample[:, -2:]))
    marks.append(time.perf_counter())
    vl.vl_set_num_threads(_size(1))  # the processes below use the cores
    features = np.stack(
        in_parallel(lambda n: fisher_vector(points(*describe(paths[n])), mixture), len(paths))
    )
    marks.append(time.perf_counter())
    weights, bias = train(features[:count], labels[:count])
    marks.append(time.perf_counter())

    right = (features[count:] @ weights.T + bias).argmax(axis=1) == labels[count:]
    print_result(right, labels[count:], marks)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
