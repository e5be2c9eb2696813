"""A watched loop on an accelerator."""

import torch
from loops import REEL, digest, hand, network
from torch.utils._python_dispatch import TorchDispatchMode

import trainreel
from trainreel.engine.experiment.following import Request


class Operations(TorchDispatchMode):
    """Lists the operations that this thread runs."""

    def __init__(self):
        super().__init__()
        self.names = set()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.names.add(operation.overloadpacket.__name__)
        return operation(*args, **(kwargs or {}))


def test_a_step_reads_nothing_from_the_device_and_its_values_arrive_all_the_same(device):
    total, count = torch.zeros(1, device=device), torch.ones((), dtype=torch.int64, device=device)
    with trainreel.watch("run.reel") as run:
        for _ in range(3):
            total += 0.5
            with Operations() as seen:
                run.step(total, count=count)
            assert {"clone"} <= seen.names <= {"clone", "detach", "view"}
        run.validation(total)
    metrics = trainreel.read_metrics("run.reel")
    assert (metrics["loss"].tolist(), metrics["count"].tolist()) == ([0.5, 1, 1.5], [1, 1, 1])
    assert metrics["validation_loss"][-1] == 1.5


def test_a_roll_back_puts_the_state_back_on_the_device(device):
    model = network().to(device)
    optimizer = torch.optim.Adam(model.parameters())
    with trainreel.watch("run.reel", model, optimizer, settings={"training.snapshot_period": 1}) as run:
        for step in (1, 2, 3):
            loss = model(torch.rand(4, 4).to(device)).square().mean()
            loss.backward()
            optimizer.step()
            if step == 1:
                weights = digest(model)
            hand(run, *[Request(command="roll_back", step=1)] * (step == 2))
            run.step(loss)
            assert (digest(model) == weights) == (step < 3)
    assert optimizer.state[model[0].weight]["exp_avg"].device.type == device.type
    assert (REEL.run().id, REEL.run().outcome.steps) == (2, 2)
