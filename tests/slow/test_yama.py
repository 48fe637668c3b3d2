"""Ubuntu's default for who may read a process's memory, which only a kernel of our own can be given."""

import os
import time
from contextlib import closing
from pathlib import Path

from doctor import BINARY
from guest import Guest
from lab import wait_for

JOB = """
import time, torch, torch.distributed as dist
dist.init_process_group("gloo")
dist.all_reduce(torch.ones(4))
open(f"ready{dist.get_rank()}", "w").close()
for _ in range(60):
    dist.all_reduce(torch.ones(4))
    time.sleep(0.5)
dist.barrier() if dist.get_rank() == 1 else dist.all_reduce(torch.ones(4))
time.sleep(1000)
"""
# Without this right, root is to Yama what any user is.
AS_A_USER = "setpriv --bounding-set=-sys_ptrace --inh-caps=-sys_ptrace"


def test_run_reads_its_ranks_where_ps_may_not(torch_python, tmp_path):
    with closing(Guest(Path(os.environ["GUEST_KERNEL"]), tmp_path)) as guest:
        (guest.shared / "job.py").write_text(JOB)
        guest.sh(f"""
            echo 1 > /proc/sys/kernel/yama/ptrace_scope
            ip link set lo up
            export WORLD_SIZE=2 MASTER_ADDR=127.0.0.1 MASTER_PORT=29500 GLOO_SOCKET_IFNAME=lo TMPDIR=/run
            ranks='for rank in 0 1; do RANK=$rank {torch_python} -B job.py & done; wait'
            ({AS_A_USER} {BINARY} run --stop-on-hang -- sh -c "$ranks" > log 2>&1 || echo $? > status) &""")
        log = guest.shared / "log"
        wait_for(lambda: time.sleep(1) or (guest.shared / "ready1").exists() or (guest.shared / "status").exists(), 900)
        beside = guest.sh(f"{AS_A_USER} {BINARY} ps || true")
        assert "ptrace_scope allows that only for root" in beside and "incomplete: " in beside, beside + log.read_text()
        wait_for(lambda: time.sleep(1) or (guest.shared / "status").exists(), 300)
        assert "called barrier" in log.read_text(), log.read_text()
        assert guest.sh("cat status") == "124\n"
