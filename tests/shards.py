"""Shards as Hugging Face and WebDataset write them. An example is its name, bytes and class."""

import io
import json
import tarfile

import pyarrow as pa
import pyarrow.parquet as pq


def examples_in(folder):
    return [(one.name, one.read_bytes(), one.parent.name) for one in sorted(folder.glob("*/*"))]


def write_parquet(path, examples, classes, **columns):
    features = {"image": {"_type": "Image"}, "label": {"_type": "ClassLabel", "names": classes}}
    cells = {
        "image": [{"bytes": data, "path": name} for name, data, _ in examples],
        "label": [classes.index(label) if label else -1 for *_, label in examples],
    }
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(cells | columns, metadata=metadata), path, row_group_size=100)
    return path


def write_tar(path, examples, label_suffix="cls"):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w") as tar:
        for number, (name, data, label) in enumerate(examples):
            text = json.dumps({"label": label}) if label_suffix == "json" else f"{label}\n"
            for suffix, content in {
                name.rpartition(".")[2]: data,
                label_suffix: text.encode(),
            }.items():
                entry = tarfile.TarInfo(f"{number:06}.{suffix}")
                entry.size = len(content)
                tar.addfile(entry, io.BytesIO(content))
    return path
