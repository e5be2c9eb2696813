"""Each way of training a workload. One process runs one of them, for speed.py.

It reads a number of epochs from each line of its input, trains that long, and prints what it measured as JSON.
Building, compiling and loading are never timed.
"""

import json
import math
import os
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from timeit import timeit
from typing import Any

import numpy as np
from workloads import CLASSES, EPSILON, RHO, WORKLOADS, Workload

Train = Callable[[int], dict[str, Any]]
EARLIER = "TRAINREEL_EARLIER"


def network(workload: Workload) -> Any:
    from resnet import resnet18
    from torch import nn

    if "model.source" in workload.model:
        return resnet18(CLASSES)
    if "model.hidden" in workload.model:
        sizes = [*workload.shape, *workload.model["model.hidden"], CLASSES]
        return nn.Sequential(*[layer for pair in pairwise(sizes) for layer in (nn.Linear(*pair), nn.ReLU())][:-1])
    features = nn.Conv2d(1, 20, 5), nn.MaxPool2d(2), nn.Conv2d(20, 50, 5), nn.MaxPool2d(2), nn.Flatten()
    return nn.Sequential(*features, nn.Linear(800, 500), nn.ReLU(), nn.Linear(500, CLASSES))


def loader(workload: Workload) -> Any:
    import torch
    from torch.utils.data import DataLoader, TensorDataset

    return DataLoader(TensorDataset(*map(torch.from_numpy, workload.data())), workload.batch_size, shuffle=True)


def plain(workload: Workload, device: str, folder: Path) -> Train:
    import torch

    model, batches = network(workload).to(device), loader(workload)
    optimizer = torch.optim.Adadelta(model.parameters(), rho=RHO, eps=EPSILON)

    def train(epochs: int) -> dict[str, Any]:
        start, history = perf_counter(), []
        for _ in range(epochs):
            for inputs, target in batches:
                output, target = model(inputs.to(device)), target.to(device)
                loss = torch.nn.functional.cross_entropy(output, target)
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                history.append((loss.item(), (output.argmax(1) == target).float().mean().item()))
        return {"speed": epochs * workload.rows / (perf_counter() - start)}

    return train


def torch_compile(workload: Workload, device: str, folder: Path) -> Train:
    """A loop tuned for a GPU: the model compiled into CUDA graphs, the data on the device, and no wait for it."""
    import torch

    if device != "cuda":
        raise ImportError("its graph mode is for CUDA only")
    torch.backends.cudnn.benchmark = True
    model = network(workload).to(device)
    compiled = torch.compile(model, mode="reduce-overhead")
    inputs, targets = (torch.from_numpy(array).to(device) for array in workload.data())
    optimizer = torch.optim.Adadelta(model.parameters(), rho=RHO, eps=EPSILON)

    def train(epochs: int) -> dict[str, Any]:
        start, history = perf_counter(), []
        for _ in range(epochs):
            for rows in torch.randperm(workload.rows, device=device).split(workload.batch_size):
                optimizer.zero_grad()
                output, target = compiled(inputs[rows]), targets[rows]
                loss = torch.nn.functional.cross_entropy(output, target)
                history.append((loss.detach(), (output.argmax(1) == target).float().mean()))
                loss.backward()
                optimizer.step()
        torch.cuda.synchronize()
        return {"speed": epochs * workload.rows / (perf_counter() - start)}

    return train


def lightning(workload: Workload, device: str, folder: Path) -> Train:
    import lightning
    import torch
    from lightning.pytorch.loggers import TensorBoardLogger

    class Module(lightning.LightningModule):
        def __init__(self) -> None:
            super().__init__()
            self.model = network(workload)

        def training_step(self, batch: Any) -> Any:
            loss = torch.nn.functional.cross_entropy(output := self.model(batch[0]), batch[1])
            self.log_dict({"loss": loss, "accuracy": (output.argmax(1) == batch[1]).float().mean()})
            return loss

        def configure_optimizers(self) -> Any:
            return torch.optim.Adadelta(self.parameters(), rho=RHO, eps=EPSILON)

        def on_train_start(self) -> None:
            self.began = perf_counter()

        def on_train_end(self) -> None:
            self.seconds = perf_counter() - self.began

    module, batches = Module(), loader(workload)

    def train(epochs: int) -> dict[str, Any]:
        bare = {"enable_checkpointing": False, "enable_progress_bar": False, "enable_model_summary": False}
        logger = TensorBoardLogger(folder)
        lightning.Trainer(max_epochs=epochs, accelerator=device, devices=1, logger=logger, **bare).fit(module, batches)
        return {"speed": epochs * workload.rows / module.seconds}

    return train


def keras_on_jax(steps_per_execution: int, workload: Workload, device: str, folder: Path) -> Train:
    os.environ.update(KERAS_BACKEND="jax", JAX_PLATFORMS=device, XLA_PYTHON_CLIENT_PREALLOCATE="false")
    import keras
    from keras import layers

    inputs, target = workload.data()
    if "model.source" in workload.model:
        raise ImportError("this network is written for PyTorch only")
    if "model.hidden" in workload.model:
        hidden = [layers.Dense(size, "relu") for size in workload.model["model.hidden"]]
    else:
        inputs = np.moveaxis(inputs, 1, -1)
        hidden = [layers.Conv2D(20, 5), layers.MaxPool2D(), layers.Conv2D(50, 5), layers.MaxPool2D()]
        hidden += [layers.Flatten(), layers.Dense(500, "relu")]
    model = keras.Sequential([keras.Input(inputs.shape[1:]), *hidden, layers.Dense(CLASSES)])
    model.compile(
        keras.optimizers.Adadelta(1.0, RHO, EPSILON),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        metrics=["accuracy"],
        steps_per_execution=steps_per_execution,
    )

    def train(epochs: int) -> dict[str, Any]:
        start = perf_counter()
        model.fit(inputs, target, workload.batch_size, epochs, verbose=0, shuffle=True)
        return {"speed": epochs * workload.rows / (perf_counter() - start)}

    return train


def trainreel(
    compiled: bool, window: bool, workload: Workload, device: str, folder: Path, *, fits_baselines: bool = False
) -> Train:
    """With `fits_baselines`, each turn is a first run on its data, beside which the window fits the baselines."""
    from trainreel import engine

    np.savez(data := folder / "data.npz", **dict(zip("xy", workload.data(), strict=True)))
    watched = None
    if window:
        from watching import Watcher

        watched = Watcher(folder, fits_baselines=fits_baselines)

    def train(epochs: int) -> dict[str, Any]:
        (out := folder / "speed.reel").unlink(missing_ok=True)
        settings = workload.settings(device) | {"stop.max_epochs": epochs, "training.compile": compiled}
        (watched.train if watched else engine.train)(data, out, settings)
        run = engine.read_summary(out)
        if run["plan"]["compiled"] != compiled or run["stop_reason"] != "max_epochs":
            sys.exit(f"The run was not the one asked for: {run['message']} {run['notes']}")
        return {
            "speed": run["samples_per_second"],
            "weights": run["weights_sha256"],
            "frames": watched and watched.frame_rate,
        }

    return train


def earlier(compiled: bool, workload: Workload, device: str, folder: Path) -> Train:
    """Trainreel as it is in another checkout."""
    if not (checkout := os.environ.get(EARLIER)):
        raise ImportError("--earlier names no checkout")
    sys.path.insert(0, str(source := Path(checkout, "packaging", "typing").resolve()))
    if not Path(import_module("trainreel.engine").__file__).is_relative_to(source):
        raise ImportError(f"{checkout} is not a checkout of Trainreel")
    return trainreel(compiled, False, workload, device, folder)


def products(workload: Workload, device: str, folder: Path) -> Train:
    """No trainer, but the ceiling: an MLP's products alone, at the speed of large ones by the CPU's faster library."""
    import torch

    from trainreel.engine.models.products import onednn_product

    if device != "cpu" or "model.hidden" not in workload.model:
        raise ImportError("it is counted for an MLP on a CPU only")
    sizes = [math.prod(pair) for pair in pairwise([*workload.shape, *workload.model["model.hidden"], CLASSES])]
    for_each_row = 3 * sum(sizes) - sizes[0]  # the inputs need no gradient
    square = torch.randn(1024, 1024)

    def train(epochs: int) -> dict[str, Any]:
        count = math.ceil(epochs * workload.rows * for_each_row / 1024**3 / 4)
        seconds = min(timeit(partial(kernel, square, square), number=count) for kernel in (torch.mm, onednn_product))
        return {"speed": count * 1024**3 / seconds / for_each_row, "gflops": 2e-9 * count * 1024**3 / seconds}

    return train


CONTENDERS: dict[str, Callable[[Workload, str, Path], Train]] = {
    "plain": plain,
    "torch.compile": torch_compile,
    "lightning": lightning,
    "keras 1": partial(keras_on_jax, 1),
    "keras 32": partial(keras_on_jax, 32),
    "products": products,
    "earlier eager": partial(earlier, False),
    "earlier compiled": partial(earlier, True),
    "eager": partial(trainreel, False, False),
    "eager window": partial(trainreel, False, True),
    "eager first window": partial(trainreel, False, True, fits_baselines=True),
    "compiled": partial(trainreel, True, False),
    "compiled window": partial(trainreel, True, True),
}


def main(contender: str, workload: str, device: str) -> None:
    answers = sys.stdout
    with TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        train = CONTENDERS[contender](WORKLOADS[workload], device, Path(folder))
        for line in sys.stdin:
            print(json.dumps(train(int(line))), file=answers, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
