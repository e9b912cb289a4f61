"""How well and how fast `similar` finds images, and whether tiles are scored as files are.

python -m benchmarks.search classes SET    # every image a query; its class folder is the truth
python -m benchmarks.search copies SET     # altered copies as queries
python -m benchmarks.search speed SET      # 100,000 vectors, beside faiss; needs faiss-cpu
python -m benchmarks.search mosaic SET     # SET has train/ and test/, of one size
python -m benchmarks.search scratch NEU    # its scratches, laid across tiles of its patches
python -m benchmarks.search vast SET       # memory for an image of 250 megapixels
"""

import math
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.measuring import LLC_DASK, best_milliseconds, measure, print_table, run_job
from benchmarks.trust import images_in, rows_of
from llc_dask import ImageIndex
from llc_dask.datasets.files import ImageFile
from llc_dask.estimators.images import map_features
from llc_dask.formats.index_folder import BLOCK_ROWS, Draft, Index
from llc_dask.method.model import Embedding
from llc_dask.search.reduction import unpacked
from llc_dask.storage.location import Location
from llc_dask.storage.outputs import open_output

QUERIES, MANY = 300, 100_000


def features_of(embedding: Embedding, paths: list[Path]) -> np.ndarray:
    return np.concatenate(map_features(lambda rows: rows.batches().apply(), paths, embedding, None))


def indexed(folder: Path, scratch: Path) -> ImageIndex:
    return ImageIndex.build(folder, scratch / "index", quiet=True)


def printed(*arguments: object) -> list[dict[str, str]]:
    return rows_of(subprocess.check_output([*LLC_DASK, *map(str, arguments)], text=True))


def mean_average_precision(relevant: np.ndarray) -> str:
    """From each query's others, the most similar first."""
    precisions = relevant.cumsum(axis=1) / np.arange(1, relevant.shape[1] + 1)
    return f"{np.mean((precisions * relevant).sum(axis=1) / relevant.sum(axis=1)):.1%}"


def classes(folder: Path, scratch: Path) -> None:
    count, paths = len(indexed(folder, scratch)), images_in(folder)
    rows = printed("similar", scratch / "index", folder, "--top", count)
    pairs = [(Path(row["query"]), Path(row["path"])) for row in rows if row["query"] != row["path"]]
    reduced = np.reshape([a.parent.name == b.parent.name for a, b in pairs], (count, -1))

    embedding = Index.open(Location.of(scratch / "index")).embedding
    features = features_of(embedding, paths)
    features -= features.mean(axis=0)
    features /= np.linalg.norm(features, axis=1, keepdims=True)
    labels = np.array([path.parent.name for path in paths])
    order = np.argsort(-(features @ features.T - 3 * np.eye(count)), axis=1)[:, :-1]
    whole = labels[order] == labels[:, None]
    print_table(["index", "unreduced"], [map(mean_average_precision, (reduced, whole))])


def copies(folder: Path, scratch: Path) -> None:
    def cropped(image: Image.Image, *shares: float) -> Image.Image:
        return image.crop((np.tile(image.size, 2) * shares).astype(int).tolist())

    changes = {
        "half the size": lambda image: image.reduce(2),
        "a tenth off, all round": lambda image: cropped(image, 0.05, 0.05, 0.95, 0.95),
        "a tenth off two sides": lambda image: cropped(image, 0.1, 0.1, 1, 1),
        "a tenth off every side": lambda image: cropped(image, 0.1, 0.1, 0.9, 0.9),
        "turned 10°, half the area": lambda image: cropped(image.rotate(10), 0.2, 0.1, 0.9, 0.8),
    }
    index, paths = indexed(folder, scratch), images_in(folder)
    paths = paths[:: max(1, len(paths) // QUERIES)]

    def is_found(path: Path, change) -> bool:
        change(Image.open(path).convert("RGB")).save(scratch / "query.jpg")
        return (folder / index.similar(scratch / "query.jpg", 1)[0][0]).samefile(path)

    shares = [np.mean([is_found(path, change) for path in paths]) for change in changes.values()]
    print_table(list(changes), [[f"{share:.1%}" for share in shares]])


def speed(folder: Path, scratch: Path) -> None:
    import faiss

    indexed(folder, scratch)
    index, random = Index.open(Location.of(scratch / "index")), np.random.default_rng(0)
    real = index.levels(index.manifest.blocks[0])
    levels = real[random.integers(len(real), size=(MANY, real.shape[1])), np.arange(real.shape[1])]
    names = [
        ImageFile(f"{n}.jpg", Location.of(folder), "", 1, "", below=f"{n}.jpg") for n in range(MANY)
    ]
    parts = (slice(start, start + BLOCK_ROWS) for start in range(0, MANY, BLOCK_ROWS))
    with open_output(index.folder, (), print) as output:
        draft = Draft(output, index.folder / "cache", Location.of(folder))
        draft.commit(index.manifest, [draft.write_block(names[n], levels[n]) for n in parts], index)
    index = Index.open(index.folder)

    units = unpacked(levels).astype(np.float32)
    flat = faiss.IndexFlatIP(units.shape[1])
    faiss.normalize_L2(units)
    flat.add(units)
    ours, query = ImageIndex(scratch / "index"), images_in(folder)[0]
    features = features_of(index.embedding, [query])
    works = {
        "`ImageIndex.similar`, from the file": lambda: ours.similar(query),
        "… its search alone": lambda: index.search(features, 10),
        "faiss's flat index, the search alone": lambda: flat.search(units[:1], 10),
    }
    print_table(
        ["one query", "ms"], best_milliseconds(works, 1, rounds=9, clock=time.perf_counter).items()
    )


def laid_out(paths: list[Path], target: Path) -> int:
    """Write the images as a square mosaic, and return their side."""
    across, side = math.isqrt(len(paths) - 1) + 1, Image.open(paths[0]).width
    whole = Image.new("RGB", (across * side,) * 2)
    for number, path in enumerate(paths):
        whole.paste(Image.open(path), (number % across * side, number // across * side))
    whole.save(target)
    return side


def mosaic(folder: Path, scratch: Path) -> None:
    run_job(folder / "train", scratch / "out", "--test-fraction", 0)
    side = laid_out(paths := images_in(folder / "test"), scratch / "mosaic.png")
    files = printed("predict", scratch / "out", *paths)
    tiles = printed("predict", scratch / "out", scratch / "mosaic.png", "--tile", side)
    pairs = list(zip(files, tiles, strict=False))
    same = sum(a["predicted"] == b["predicted"] for a, b in pairs)
    apart = max(abs(float(a["score"]) - float(b["score"])) for a, b in pairs)
    print(f"{same} of {len(paths)} tiles get their file's class; scores differ by {apart:.4f}.")


def scratch_across_tiles(folder: Path, scratch: Path) -> None:
    run_job(folder / "train", scratch / "out", "--test-fraction", 0)
    ground, defects = (images_in(next(folder.glob(f"test/{name}*"))) for name in ("[Pp]a", "[Ss]c"))
    side, plates = laid_out(ground[:9], scratch / "plate.png"), scratch / "plates"
    plates.mkdir()
    for defect in defects[:20]:
        plate = Image.open(scratch / "plate.png")
        plate.paste(Image.open(defect), (side // 2, side // 2))
        plate.save(plates / f"{defect.stem}.png")
    for stride in (side, side // 2):
        rows = printed("predict", scratch / "out", plates, "--tile", side, "--stride", stride)
        found = {row["path"] for row in rows if row["predicted"] == defects[0].parent.name}
        print(f"With a stride of {stride}, a scratch is found on {len(found)} of 20 plates.")


def vast(folder: Path, scratch: Path) -> None:
    run_job(folder, scratch / "out", "--train-per-class", 5, "--test-per-class", 1)
    Image.open(images_in(folder)[0]).convert("RGB").resize((20_000, 12_500)).save(
        scratch / "vast.jpg"
    )
    given, rows = [scratch / "out", scratch / "vast.jpg", "--tile", 500], []
    for command in (["predict", *given], ["explain", *given, "--out", scratch / "map.png"]):
        usage = measure([*LLC_DASK, *command])
        rows.append([command[0], usage.seconds, usage.client_bytes / 1e9])
    print_table(["1,000 tiles", "seconds", "GB"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (classes, copies, speed, mosaic, vast)}
    with tempfile.TemporaryDirectory(dir=".") as name:
        for part in sys.argv[1].split(","):
            (parts | {"scratch": scratch_across_tiles})[part](Path(sys.argv[2]), Path(name))
