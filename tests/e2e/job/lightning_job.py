"""The smallest real Lightning job. Its one argument is the number of nodes."""

import sys

import torch
from lightning.fabric import Fabric

fabric = Fabric(accelerator="cpu", devices=1, num_nodes=int(sys.argv[1]), strategy="ddp")
fabric.launch()
assert fabric.all_reduce(torch.ones(1), reduce_op="sum").item() == fabric.world_size
fabric.barrier()
