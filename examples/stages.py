"""The job of `llc-dask run FOLDER --preset llc`, composed from its stages.

    python examples/stages.py FOLDER

FOLDER has train/ and test/. Start a `distributed.Client` first, and the stages run on its cluster.
"""

import sys
import tempfile

import numpy as np
from sklearn.metrics import balanced_accuracy_score

from llc_dask import stages


def predictions(folder, store):
    """The path, label and predicted class of each test image."""
    images = stages.read_images(folder, store)  # a Dask bag
    descriptors = stages.group_copies(stages.describe(images, store, "llc"))
    sides, groups = descriptors.sides, descriptors.groups
    is_train = sides == "train"
    is_test = (sides == "test") & ~np.isin(groups, groups[is_train])  # no copy of a training image

    codebook = stages.learn_codebook(descriptors[is_train])
    features = stages.encode(descriptors, codebook)
    classifier = stages.train(features[is_train])

    test = features[is_test]
    return test.paths, test.labels, classifier.predict(test)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as store:
        _, labels, predicted = predictions(sys.argv[1], store)
    accuracy = balanced_accuracy_score(labels, predicted)
    print(f"Mean per-class accuracy, in percent: {100 * accuracy:.1f}")
