"""What people do in place of llc-dask: a timm model's pooled features, and logistic regression.

    python benchmarks/peers/probe.py MODEL SPLIT.json

SPLIT.json lists [path, label] under "train" and "test". The mean per-class accuracy is printed.
"""

import json
import sys
from pathlib import Path

import timm
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score

BATCH = 8  # the quickest on two cores; 32 takes a quarter longer
name, split = sys.argv[1], json.loads(Path(sys.argv[2]).read_text())
is_transformer = "vit" in name
size = {"img_size": 224} if is_transformer else {}
model = timm.create_model(f"hf-hub:{name}", pretrained=True, num_classes=0, **size).eval()
config = timm.data.resolve_data_config({"input_size": (3, 224, 224)}, model=model)
transform = timm.data.create_transform(**config)


@torch.inference_mode()
def features_of(paths):
    batch = torch.stack([transform(Image.open(path).convert("RGB")) for path in paths])
    if not is_transformer:
        return model(batch)
    tokens = model.forward_features(batch)  # DINOv2's own probe joins these two
    return torch.cat([tokens[:, 0], tokens[:, model.num_prefix_tokens :].mean(dim=1)], dim=1)


def side(which):
    paths, labels = zip(*split[which], strict=True)
    batches = [features_of(paths[start : start + BATCH]) for start in range(0, len(paths), BATCH)]
    return torch.cat(batches).numpy(), labels


probe = LogisticRegression(max_iter=1000).fit(*side("train"))
features, labels = side("test")
print(balanced_accuracy_score(labels, probe.predict(features)))
