"""This checkout's presets beside those of the last release, in turns, each from a cold cache.

    python -m benchmarks.release IMAGES [--presets default,fast] [--set KEY=VALUE]... [--rounds N]

Needs git's history, and an otherwise idle machine. Both use the libraries installed here.
Each round has a seed of its own, and so a split unless IMAGES comes with one. Both get the same.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.measuring import Run, folder_bytes, measure, print_cpu, print_table, race, run_job

RELEASE = "cd2f848"
CHECKOUT = Path(__file__).resolve().parents[1]
PREDICTIONS = 5


@dataclass(frozen=True)
class Entrant:
    code: Path  # the folder that holds its `llc_dask`
    preset: str
    images: Path
    out: Path
    changes: list[str]  # of the preset's settings
    accuracies: list[float] = field(default_factory=list)  # of each round

    @property
    def program(self) -> list[str]:
        # Without -P, the package in the current folder would come first.
        return ["env", f"PYTHONPATH={self.code}", sys.executable, "-P", "-m", "llc_dask"]

    def warm_up(self) -> None:
        """Compile the kernels, which a user waits for only once."""
        self._run(Path("digits"), 5)

    def run(self) -> Run:
        usage, report = self._run(self.images, 30, *(f"--set={one}" for one in self.changes))
        self.accuracies.append(100 * report["mean_class_accuracy"])
        return usage, report

    def predict_seconds(self, image: Path) -> float:
        return measure([*self.program, "predict", self.out / "model.npz", image]).seconds

    def _run(self, images: Path, per_class: int, *more: str) -> Run:
        split = "--train-per-class", per_class, "--seed", len(self.accuracies)
        options = "--preset", self.preset, *split, *more
        usage, report = run_job(images, self.out, *options, program=self.program)
        report["cache_bytes"] = folder_bytes(self.out / "cache")
        shutil.rmtree(self.out / "cache")
        return usage, report


def unpack_release(folder: Path) -> Path:
    archive = folder / "release.zip"
    subprocess.run(["git", "archive", "-o", archive, RELEASE, "llc_dask"], cwd=CHECKOUT, check=True)
    shutil.unpack_archive(archive, folder / "release")
    return folder / "release"


def predict_milliseconds(entrants: dict[str, Entrant], image: Path) -> dict[str, float]:
    """The median wait for one image from the shell, with the entrants taking turns."""
    turns = [
        {name: entrant.predict_seconds(image) for name, entrant in entrants.items()}
        for _ in range(PREDICTIONS)
    ]
    return {name: 1000 * statistics.median(turn[name] for turn in turns) for name in entrants}


def compare(images: Path, preset: str, changes: list[str], rounds: int, scratch: Path) -> None:
    image = min(path for path in images.glob("*/**/[!.]*.*") if path.is_file())
    entrants = {
        "the release": Entrant(unpack_release(scratch), preset, images, scratch / "old", changes),
        "this checkout": Entrant(CHECKOUT, preset, images, scratch / "new", changes),
    }
    for entrant in entrants.values():
        entrant.warm_up()

    medians = race(f"`{preset}`", {name: one.run for name, one in entrants.items()}, rounds)
    waits = predict_milliseconds(entrants, image)
    print_table(
        [f"`{preset}`", "mean accuracy", "cache, MB", "`predict` of one image, ms"],
        [
            (
                name,
                statistics.fmean(entrants[name].accuracies),
                report["cache_bytes"] / 1e6,
                waits[name],
            )
            for name, (_, report) in medians.items()
        ],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("images", type=Path, help="a folder of class folders")
    parser.add_argument("--presets", default="default", help="separated by commas")
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    print_cpu()
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        for preset in arguments.presets.split(","):
            compare(
                arguments.images, preset, arguments.set, arguments.rounds, Path(scratch).resolve()
            )


if __name__ == "__main__":
    main()
