"""The smallest real PyTorch job."""

import datetime

import torch
import torch.distributed as dist

dist.init_process_group("gloo", timeout=datetime.timedelta(seconds=30))
values = torch.ones(1 << 18)
dist.all_reduce(values)
assert values.eq(dist.get_world_size()).all()
dist.barrier()
dist.destroy_process_group()
