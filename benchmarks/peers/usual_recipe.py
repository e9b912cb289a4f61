"""The `llc` job as tutorials build it: `cv2.SIFT` on a grid, and scikit-learn for the rest.

python -m benchmarks.peers.usual_recipe IMAGES
"""

import sys
from pathlib import Path

import cv2
import numpy as np
from sklearn.cluster import MiniBatchKMeans
from sklearn.neighbors import NearestNeighbors
from sklearn.svm import LinearSVC

from benchmarks.peers.job import NEIGHBOURS, WORDS, Encoder, Patches, finest_cells, run


def describe(pixels: np.ndarray) -> Patches:
    """No patch is skipped. OpenCV's bins are 1.5 keypoint sizes wide."""
    height, width = pixels.shape
    grid = [cv2.KeyPoint(x, y, 4 / 1.5, 0) for y in range(0, height, 4) for x in range(0, width, 4)]
    points, descriptors = cv2.SIFT_create().compute(pixels, grid)
    return descriptors / 512, finest_cells(cv2.KeyPoint.convert(points), pixels), np.zeros(0, int)


def learn_words(sample: np.ndarray) -> np.ndarray:
    return MiniBatchKMeans(WORDS, n_init=3, random_state=0).fit(sample).cluster_centers_


def encoder(words: np.ndarray) -> Encoder:
    index = NearestNeighbors(n_neighbors=NEIGHBOURS).fit(words)

    def search(descriptors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        distances, nearest = index.kneighbors(descriptors)
        return np.square(distances, dtype=np.float32), nearest

    return Encoder(words, search)


def train(features: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    svm = LinearSVC(C=10).fit(features, labels)
    return svm.coef_, svm.intercept_


if __name__ == "__main__":
    run(Path(sys.argv[1]), describe, learn_words, encoder, train)
