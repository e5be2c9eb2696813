"""A user's DDP script on two ranks, which talk over loopback. Each rank writes what it saw to RANK.json."""

import json
import os
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
from loops import digest, learn, network

import trainreel


def train(rank, other=None):
    """Ends the process. Rank 0 first waits for the `other`, whose exit status it takes."""
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"tcp://127.0.0.1:{sys.argv[1]}", rank=rank, world_size=2)
    model = torch.nn.parallel.DistributedDataParallel(network())
    torch.manual_seed(rank)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    rates = []
    with trainreel.watch("run.reel", model, optimizer) as run:
        while not run.stopping:
            rates.append(optimizer.param_groups[0]["lr"])
            run.step(learn(model, optimizer))
            time.sleep(0.002)
    Path(f"{rank}.json").write_text(json.dumps({"rates": rates, "weights": digest(model.module[0])}))

    # Watching on rank 0 alone must not hang, and must not let an edit part the ranks.
    run = None if rank else trainreel.watch("alone.reel", model, optimizer)
    is_done = torch.zeros(1)
    while not is_done:
        loss = learn(model, optimizer)
        if run:
            run.step(loss)
            is_done += Path("done").exists()
        dist.broadcast(is_done, 0)
    if run:
        run.close()
    # With no teardown: DDP can free a gloo group under the GIL, while a thread of that group waits for the GIL.
    os._exit(os.waitstatus_to_exitcode(os.waitpid(other, 0)[1]) if other else 0)


if __name__ == "__main__":
    torch.optim.SGD(network().parameters())  # its slow imports are then made once, for both ranks
    if child := os.fork():
        train(0, child)
    else:
        train(1)
