"""Locality-constrained Linear Coding (Wang et al., CVPR 2010), in plain NumPy and scikit-learn.

    python examples/llc_in_numpy.py FOLDER

It trains on the class folders in FOLDER/train, and prints the accuracy on those in FOLDER/test.

This is the preset `llc`, written for reading: describe, learn a codebook, code, pool and train.
The package does the same with compiled kernels, which are tested against these functions.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.ndimage import convolve1d, gaussian_filter
from sklearn.cluster import KMeans
from sklearn.metrics import balanced_accuracy_score, euclidean_distances
from sklearn.svm import LinearSVC

LONGEST_SIDE, STEP, BIN, PADDING = 300, 4, 4, 8  # in pixels; a patch is 4 × 4 bins
MIN_CONTRAST = 0.02
WORDS, SAMPLE = 1024, 100_000
NEIGHBOURS, BETA = 5, 0.03
LEVELS = [(1, 1), (2, 2), (4, 4)]  # the pyramid's rows and columns


def unit_length(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True).clip(1e-12)


def dense_sift(image, step, size, least_norm=0.0):
    """Descriptors (patches, 128) and their centres (patches, 2), with bins of `size` pixels."""
    # Share each pixel's gradient between the two nearest of 8 orientations.
    down, across = np.gradient(image.astype(float))
    angle = np.arctan2(down, across) / (np.pi / 4)
    distance = np.abs((angle[..., None] - np.arange(8) + 4) % 8 - 4)
    planes = np.hypot(down, across)[..., None] * np.maximum(1 - distance, 0)

    # A bin sums the pixels around it, and the nearer ones count more.
    offsets = np.arange(1 - size, size)
    for axis in (0, 1):
        planes = convolve1d(planes, 1 - np.abs(offsets) / size, axis=axis, mode="nearest")

    # A patch is 4 × 4 bins, under a Gaussian window that favours the middle ones.
    window = [np.exp(-(((b - 1.5) * size + offsets) ** 2) / (8 * size**2)).mean() for b in range(4)]
    height, width = image.shape
    y, x = np.mgrid[: height - 3 * size : step, : width - 3 * size : step].reshape(2, -1)
    patches = np.hstack(
        [
            window[row] * window[column] * planes[y + row * size, x + column * size]
            for row in range(4)
            for column in range(4)
        ]
    )

    # Normalising a flat patch would turn noise into structure, so it becomes the zero vector.
    patches[np.linalg.norm(patches, axis=1) < least_norm * size**2] = 0
    # Clipping keeps one strong edge from drowning the others.
    return unit_length(np.minimum(unit_length(patches), 0.2)), np.column_stack([x, y]) + 1.5 * size


def describe(path):
    """An image's descriptors, their centres, and its height and width."""
    picture = Image.open(path).convert("L")
    picture.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    image = np.asarray(picture) / 255
    tones = max(np.ptp(np.percentile(image, [1, 99])), 0.1)
    smooth = gaussian_filter(np.pad(image, PADDING, mode="edge"), BIN / 6, mode="nearest")
    descriptors, centres = dense_sift(smooth, STEP, BIN, MIN_CONTRAST * tones)
    return descriptors, centres - PADDING, image.shape


def learn_codebook(paths, random):
    """The words (M, 128): k-means on some descriptors of every training image."""
    drawn = []
    for path in paths:
        descriptors = describe(path)[0]
        strong = descriptors[descriptors.any(axis=1)]
        drawn.append(random.permutation(strong)[: max(SAMPLE // len(paths), 1)])
    sample = np.unique(np.vstack(drawn).astype(np.float32), axis=0)
    k_means = KMeans(min(WORDS, len(sample)), init="random", n_init=1, max_iter=10, random_state=0)
    return k_means.fit(sample).cluster_centers_


def llc(descriptors, words, neighbours, beta):
    """Codes (patches, M). Each descriptor x becomes a blend of its nearest words b.

    The weights w minimise ‖x − Σ wᵢbᵢ‖² + ρ‖w‖², and sum to 1. With Cᵢⱼ = (bᵢ − x)·(bⱼ − x), that
    is the solution of (C + ρI)w = 1, divided by its sum. The ridge ρ is β times the trace of C.
    """
    distances = euclidean_distances(descriptors.astype(float), words)
    nearest = np.argpartition(distances, neighbours - 1, axis=1)[:, :neighbours]
    offsets = words[nearest].astype(float) - descriptors[:, None]
    covariance = offsets @ offsets.mT
    ridge = beta * np.trace(covariance, axis1=1, axis2=2)[:, None, None] + 1e-12
    weights = np.linalg.solve(covariance + ridge * np.eye(neighbours), np.ones(neighbours))

    codes = np.zeros_like(distances)
    np.put_along_axis(codes, nearest, weights / weights.sum(axis=1, keepdims=True), axis=1)
    return codes


def pyramid(centres, size, levels):
    """For each cell of each level, which patches lie in it."""
    (x, y), (height, width) = centres.T.astype(float), size
    for rows, columns in levels:
        row = (np.ceil((y + 1) * rows / height) - 1).clip(0, rows - 1)
        column = (np.ceil((x + 1) * columns / width) - 1).clip(0, columns - 1)
        yield from (row * columns + column == cell for cell in range(rows * columns))


def max_pool(codes, centres, size, levels):
    """(cells · M,): in each cell, the largest weight that a patch gave to each word."""
    return np.hstack(
        [codes[cell].max(axis=0, initial=0) for cell in pyramid(centres, size, levels)]
    )


def encode(path, words):
    """An image's feature vector."""
    descriptors, centres, size = describe(path)
    codes = llc(descriptors, words, min(NEIGHBOURS, len(words)), BETA)
    return unit_length(max_pool(codes, centres, size, LEVELS))


def images_in(folder):
    """The paths in its class folders, and their labels."""
    paths = sorted(
        p for p in folder.glob("*/[!.]*") if p.suffix.lower() in Image.registered_extensions()
    )
    return paths, [path.parent.name for path in paths]


def main(folder):
    train, train_labels = images_in(folder / "train")
    test, test_labels = images_in(folder / "test")
    words = learn_codebook(train, np.random.default_rng(0))

    # Similar patches have similar codes, so a linear classifier is enough.
    svm = LinearSVC(C=10, class_weight="balanced", random_state=0)
    svm.fit([encode(path, words) for path in train], train_labels)
    predicted = [svm.predict([encode(path, words)])[0] for path in test]
    accuracy = balanced_accuracy_score(test_labels, predicted)
    print(f"Mean per-class accuracy, in percent: {100 * accuracy:.1f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
