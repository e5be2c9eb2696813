"""The tuned preset on images: python benchmarks/images.py [whole | few] [--data FOLDER] [--seeds 3]

`whole` times one `trainreel train` command on all the images. `few` trains on ten images a class, from scratch and
with the pretrained backbone, which needs timm and downloads its weights. Both are scored on the test images.
The folder holds the four IDX files of Fashion-MNIST, as Debian's dataset-fashion-mnist does, or of a set like it.
"""

import argparse
import gzip
import struct
import sys
from pathlib import Path
from statistics import fmean, stdev
from tempfile import TemporaryDirectory

import numpy as np
from processes import TRAINREEL, measure

import trainreel
from trainreel.engine.settings.tuned.images import BACKBONE

PER_CLASS = 10
TUNED = {"training.preset": "tuned"}


def read_idx(path: Path) -> np.ndarray:
    content = gzip.decompress(path.read_bytes())
    axes = content[3]
    return np.frombuffer(content, np.uint8, offset=4 + 4 * axes).reshape(struct.unpack_from(f">{axes}I", content, 4))


def read_split(folder: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    return read_idx(folder / f"{name}-images-idx3-ubyte.gz"), read_idx(folder / f"{name}-labels-idx1-ubyte.gz")


def whole(data: Path, work: Path) -> None:
    source = data.resolve() / "train-images-idx3-ubyte.gz"
    command = [*TRAINREEL, "train", str(source), "--out", "whole.reel", "--set", "training.preset=tuned"]
    usage = measure(command, work, most_seconds=3600)
    if usage.status:
        sys.exit(usage.output)
    summary = trainreel.read_summary(work / "whole.reel")
    scores = ", ".join(f"{split} accuracy {summary[split]['accuracy']:.2%}" for split in ("validation", "test"))
    print(f"All images: {usage.seconds:.0f} s, {usage.processor_seconds:.0f} processor-seconds, {scores}")


def few(data: Path, work: Path, seeds: int, test_rows: int) -> None:
    """Each seed draws its own training images, which both networks get. None is held out."""
    images, labels = read_split(data, "train")
    test_images, test_labels = (values[:test_rows] for values in read_split(data, "t10k"))
    results = []
    for seed in range(seeds):
        order = np.random.default_rng(seed).permutation(len(labels))
        rows = np.concatenate([order[labels[order] == label][:PER_CLASS] for label in np.unique(labels)])
        np.savez(work / "few.npz", x_train=images[rows], y_train=labels[rows], x_test=test_images, y_test=test_labels)
        settings = TUNED | {"training.seed": seed, "data.validation_fraction": 0}
        scratch, pretrained = (
            trainreel.train(work / "few.npz", work / "few.reel", settings | network)["test"]["accuracy"]
            for network in ({}, {"model.source": BACKBONE})
        )
        print(f"Seed {seed}: from scratch {scratch:.2%}, pretrained {pretrained:.2%}", flush=True)
        results.append((scratch, pretrained, pretrained - scratch))
    for title, values in zip(("From scratch", BACKBONE, "Margin"), zip(*results, strict=True), strict=True):
        print(f"{title}: {fmean(values):.2%}" + (f" ± {stdev(values):.2%}" if seeds > 1 else ""))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", nargs="?", choices=["whole", "few"])
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--test-rows", type=int, default=2000, help="The first test images, which `few` is scored on.")
    options = parser.parse_args()
    with TemporaryDirectory() as work:
        if options.part != "few":
            whole(options.data, Path(work))
        if options.part != "whole":
            few(options.data, Path(work), options.seeds, options.test_rows)
