"""The command lines in the manual of 0.1.0. Those that start with srun or mpirun are in those launchers' tests."""

from pathlib import Path

import faults
from doctor import BINARY
from lab import SEARCH_PATH
from launchers import AS_USER, Ssh

ON_ONE_MACHINE = """
ddpdoctor --version
ddpdoctor check
ddpdoctor bench
ddpdoctor train
ddpdoctor ps
ddpdoctor explain port-blocked
torchrun --standalone --nproc-per-node 2 --no-python ddpdoctor check
"""
OVER_SSH = """
ddpdoctor ps --hosts 'node[1-4]'
ddpdoctor train --hosts 'gpu[1-2]'
ddpdoctor smoke --hosts 'gpu[1-4]' --good-hosts good.txt
ddpdoctor smoke --hosts 'n1,n[2-4]' --copy --json monday.json
ddpdoctor smoke --hosts 'n[1-4]' --json run.json --html run.html
ddpdoctor report run.json
ddpdoctor report run.json --redact --markdown -
cp run.json today.json; ddpdoctor report --compare monday.json today.json
"""
ON_EACH_NODE = """
ddpdoctor check --master node1
ddpdoctor check --master 10.7.0.1 --nnodes 4
ddpdoctor check --train --master node1 --nnodes 4
ddpdoctor bench allreduce broadcast -b 8 -e 1M -f 2 --master node1 --nnodes 4
ddpdoctor train --engine both --python $PY --master node1 --nnodes 4
"""


def test_they_still_work(lab, torch_python):
    hosts = lab.cluster(4)
    ssh = Ssh(lab, hosts).serve(*hosts)
    faults.shape_all(hosts)
    for host in [*hosts, ssh.login]:
        host.resolve({f"{name}{i}": each.address for i, each in enumerate(hosts, 1) for name in ("n", "node")})
    env = {"PATH": f"{Path(BINARY).parent}:{SEARCH_PATH}:{Path(torch_python).parent}", "PY": torch_python}
    for lines, places in ((ON_ONE_MACHINE, hosts[:1]), (OVER_SSH, [ssh.login]), (ON_EACH_NODE, hosts)):
        for line in lines.strip().splitlines():
            for process in [host.start(*AS_USER, "sh", "-c", line, env=env) for host in places]:
                assert process.wait(600) == 0, f"{line}\n{process.out}{process.err}"
