"""ResNet-20 on Fashion-MNIST under plain DistributedDataParallel, channels-last: the yardstick for train_speed.py.

Arguments: the data folder and the steps. Rank 0 prints the group's images a second, leaving out the first step.
"""

import gzip
import os
import sys
import time

import torch
from torch_resnet import resnet

BATCH = 64


def read_idx(path: str, header: int) -> "torch.Tensor":
    with gzip.open(path) as file:
        return torch.frombuffer(bytearray(file.read()), dtype=torch.uint8)[header:]


def main(folder: str, steps: int) -> None:
    torch.set_num_threads(1)
    torch.distributed.init_process_group("gloo")
    rank, ranks = torch.distributed.get_rank(), torch.distributed.get_world_size()
    images = read_idx(f"{folder}/train-images-idx3-ubyte.gz", 16).view(-1, 1, 28, 28)
    labels = read_idx(f"{folder}/train-labels-idx1-ubyte.gz", 8).long()
    model = torch.nn.parallel.DistributedDataParallel(resnet("resnet20", 1).to(memory_format=torch.channels_last))
    optimiser = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9, weight_decay=1e-4)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.1, total_steps=steps, cycle_momentum=False)
    order = torch.randperm(len(labels), generator=torch.Generator().manual_seed(0))[rank::ranks]
    start = 0.0
    for step, indices in enumerate(order.split(BATCH)[:steps]):
        batch = ((images[indices].float() - 128) / 64).to(memory_format=torch.channels_last)
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(model(batch), labels[indices]).backward()
        optimiser.step()
        schedule.step()
        if step == 0:
            start = time.monotonic()
    if rank == 0:
        print((steps - 1) * BATCH * ranks / (time.monotonic() - start), flush=True)
    torch.distributed.barrier()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
    os._exit(0)
