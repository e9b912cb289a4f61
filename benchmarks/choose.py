"""Choosing settings inside the training images of several sets at once. No test image is read.

    python -m benchmarks.choose SET... --grams FOLDER [--preset NAME] [--set KEY=VALUE]...
        [--vary KEY=A,B]... [--per-class N]

A linear classifier sees features only through their Gram matrix, and a mixture's matrix is the
weighted sum of its parts'. So each part of each channel is encoded once and kept in FOLDER, and
other weights or other sets of channels then take seconds.

Every image is scored by the least-squares SVM that is trained on all the others, which has a closed
form. A near miss counts as nearly half right, which makes small sets less noisy. Words are learned
from all of a set's training images, but without their labels.
"""

import argparse
import itertools
import tempfile
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy.special import expit

from benchmarks.measuring import print_table
from llc_dask import stages
from llc_dask.cache.blocks import key_of
from llc_dask.commands.compare import varied_values
from llc_dask.datasets.catalogue import catalogue
from llc_dask.estimators.images import described
from llc_dask.method.settings import Channel, Settings
from llc_dask.options import split_assignment
from llc_dask.overrides import resolve
from llc_dask.splitting.relations import Relations
from llc_dask.splitting.splits import Protocol, draw_split
from llc_dask.storage.location import Location

NEAR_MISS = 0.06  # as a share of the margins' deviation


class TrainingSet:
    """The training side of a set: its own, or that of `run --train-per-class 30`."""

    def __init__(self, source: str, per_class: int, grams: Path, scratch: Path) -> None:
        images = catalogue(source, scratch=Location.of(scratch)).images
        protocol = Protocol(train_per_class=per_class if images[0].side else min(per_class, 30))
        split = draw_split(images, protocol, Relations())
        self.name, self._images, self._grams = Path(source).name, split.train, grams
        self.labels = np.array([split.classes.index(image.label) for image in split.train])

    def gram(self, settings: Settings) -> np.ndarray:
        total = np.zeros((len(self.labels),) * 2, np.float32)
        for channel, length in zip(
            settings.channels.values(), settings.channel_lengths, strict=True
        ):
            shares = np.square([weight for _, weight in channel.pools])
            for share, part in zip(shares / shares.sum(), self._parts(channel), strict=True):
                total += np.float32(share * length**2) * part
        return total

    def _parts(self, channel: Channel) -> np.ndarray:
        """The Gram matrix of each of the channel's pools, at unit length."""
        pools = [pool for pool, _ in channel.pools]
        unweighted = channel.model_dump(
            exclude={"weight": True, "moments": True, "pooling": {"summary"}}
        )
        others = [pool for pool in pools if pool is not channel.pooling]
        file = self._grams / f"{key_of(self._key, unweighted, others)}.npy"
        if not file.exists():
            features, shape = self._encoded(Settings(channels={"only": channel}))
            ends = np.cumsum([pool.dimension(*shape) for pool in pools])
            grams = np.stack([part @ part.T for part in np.hsplit(features, ends[:-1])])
            lengths = np.sqrt(grams.diagonal(axis1=1, axis2=2)).clip(1e-9)
            np.save(file, grams / lengths[:, None] / lengths[..., None])
        return np.load(file, mmap_mode="r")

    def _encoded(self, settings: Settings) -> tuple[np.ndarray, tuple[int, ...]]:
        """The features, and the shape of the words."""
        images = [replace(image, label="") for image in self._images]
        with described(images, settings, None, fingerprints=False, all_encoded=True) as rows:
            codebook = stages.learn_codebook(rows)
            row_of = {path: row for row, path in enumerate(rows.paths)}
            features = stages.encode(rows, codebook)[[row_of[image.path] for image in images]]
            return features.to_dask().compute(), codebook.words["only"].shape

    @cached_property
    def _key(self) -> str:
        return key_of([(image.path, image.size, image.token) for image in self._images])


def left_out_accuracy(gram: np.ndarray, labels: np.ndarray, c: float) -> float:
    """With A = K + 1 + I / 2C, leaving row i out changes its score from yᵢ by (A⁻¹y)ᵢ / A⁻¹ᵢᵢ."""
    inverse = np.linalg.inv(gram + 1 + np.eye(len(labels), dtype=np.float32) / np.float32(2 * c))
    is_own = labels[:, None] == np.arange(labels.max() + 1)
    targets = 2 * (is_own - is_own.mean(axis=0))
    scores = targets - inverse @ targets / inverse.diagonal()[:, None]
    margins = scores[is_own] - np.where(is_own, -np.inf, scores).max(axis=1)
    right = expit(margins / (NEAR_MISS * margins.std()))
    return float((np.bincount(labels, right) / np.bincount(labels)).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("sets", nargs="+")
    parser.add_argument("--grams", type=Path, required=True)
    parser.add_argument("--preset", default="default")
    parser.add_argument("--set", action="append", default=[], type=split_assignment)
    parser.add_argument("--vary", action="append", default=[], type=split_assignment)
    parser.add_argument("--per-class", type=int, default=200, help="the most to take")
    options = parser.parse_args()
    options.grams.mkdir(parents=True, exist_ok=True)
    vary = varied_values(dict(options.vary) or {"preset": options.preset})

    with tempfile.TemporaryDirectory() as scratch:
        sets = [
            TrainingSet(s, options.per_class, options.grams, Path(scratch)) for s in options.sets
        ]
        rows = []
        for values in itertools.product(*vary.values()):
            changes = dict(options.set) | dict(zip(vary, values, strict=True))
            settings = resolve(changes.pop("preset", options.preset), changes)
            c = settings.svm.candidates[0]
            found = [100 * left_out_accuracy(one.gram(settings), one.labels, c) for one in sets]
            rows.append([" ".join(values), *found, float(np.mean(found))])
    print_table([" ".join(vary), *(one.name for one in sets), "mean"], rows)


if __name__ == "__main__":
    main()
