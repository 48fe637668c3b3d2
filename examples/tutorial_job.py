"""A small DDP job for docs/tutorial.md. It trains on the CPU, and --bug plants a common mistake in it."""

import argparse
import os

import torch
import torch.distributed as dist

CLASSES = 10


def load_batch(step: int, bug: str) -> tuple[torch.Tensor, torch.Tensor]:
    inputs = torch.randn(16, 32)
    labels = inputs[:, :CLASSES].argmax(dim=1)
    if bug == "label" and step == 30 and dist.get_rank() == 1:
        labels[0] = CLASSES  # one sample in this rank's shard counts its classes from 1
    return inputs, labels


def report_progress(step: int, bug: str) -> None:
    if dist.get_rank() == 0:
        print(f"step {step}", flush=True)
    if dist.get_rank() == 0 or bug != "barrier":
        dist.barrier()


def train(bug: str) -> None:
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(32, CLASSES))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(1, 61):
        inputs, labels = load_batch(step, bug)
        loss = torch.nn.functional.cross_entropy(model(inputs), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 20 == 0:
            report_progress(step, bug)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bug", choices=["none", "barrier", "label"], default="none")
    bug = parser.parse_args().bug
    dist.init_process_group("gloo")
    train(bug)
    dist.destroy_process_group()
    os._exit(0)  # now and then, a thread of Gloo's aborts a Python that is shutting down


if __name__ == "__main__":
    main()
