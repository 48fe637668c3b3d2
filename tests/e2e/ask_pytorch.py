"""Says what the real torchrun and init_process_group make of each case in a JSON file, all in this one process.

torchrun runs from its parser to the point where its agent would start. Only the stores, and the look-ups of this
machine's name, are stood in for, so that nothing is sent anywhere.
"""

import contextlib
import io
import ipaddress
import json
import logging
import os
import re
import sys
import tempfile
import warnings
from pathlib import Path
from unittest import mock

import torch
import torch.distributed as dist
from torch.distributed import run
from torch.distributed.elastic.events.handlers import get_logging_handler
from torch.distributed.elastic.rendezvous import c10d_rendezvous_backend as c10d
from torch.distributed.launcher import api

seen = {}


class AgentStarts(BaseException):
    pass


def require_host(host):
    """Raises for what no resolver could find."""
    if not re.fullmatch(r"[\w.][\w.-]*", host, re.ASCII):
        ipaddress.IPv6Address(host)


def tcp_store(host, port, is_master, **_):
    require_host(host)
    if port == 0 and not is_master:
        raise OSError("nobody can be reached at port 0")
    seen.update(host=host, port=port, hosts=is_master)
    return dist.HashStore()


def file_store(path):
    seen.update(file=path)
    return dist.HashStore()


def agent(spec, **_):
    get_logging_handler(spec.event_log_handler)
    handler = spec.rdzv_handler
    seen.update(rendezvous=handler.get_backend(), ranks=spec.local_world_size, id=handler.get_run_id())
    if handler.get_backend() == "static":
        require_host(handler.master_addr)
        seen.update(host=handler.master_addr, port=handler.master_port, node_rank=handler.rank)
        seen.update(least_nodes=handler.world_size, nodes=handler.world_size)
    else:
        require_host(spec.local_addr or "n1")
        seen.update(least_nodes=handler.settings.min_nodes, nodes=handler.settings.max_nodes)
        seen.update(local_addr=spec.local_addr or "")
    raise AgentStarts


def torchrun(words, env):
    seen.clear()
    with mock.patch.dict(os.environ, env), contextlib.redirect_stderr(io.StringIO()) as said:
        try:
            arguments = run.parse_args(words)
            if arguments.training_script.startswith("-"):
                raise ValueError("a flag was taken for the script, which Python then refuses")
            given_id = arguments.rdzv_id
            run.run(arguments)
        except AgentStarts:
            return {**seen, "is_standalone": arguments.rdzv_id != given_id, "draws_id": seen["id"] != given_id}
        except (Exception, SystemExit) as error:
            return {"error": f"{error!r} {said.getvalue().rpartition('error:')[2]}"}
    raise AssertionError("torchrun neither failed nor came to its agent")


def process_group(backend):
    answer = {}
    try:
        answer["by_device"] = dist.BackendConfig(dist.Backend(backend)).get_device_backend_map()
        dist.init_process_group(backend, store=dist.HashStore(), rank=0, world_size=1)
        dist.all_reduce(torch.ones(1))
    except Exception as error:
        answer["error"] = repr(error)
    if dist.is_initialized():
        dist.destroy_process_group()
    return answer


def has_transport(name):
    """PyTorch reads the variable once in a process's life."""
    if (child := os.fork()) == 0:
        os.environ["GLOO_DEVICE_TRANSPORT"] = name
        os._exit("error" in process_group("gloo"))
    return os.waitpid(child, 0)[1] == 0


def main(cases):
    warnings.simplefilter("ignore")
    logging.disable()
    os.environ.update(GLOO_SOCKET_IFNAME="lo", CUDA_VISIBLE_DEVICES="")
    answers = {"transports": [has_transport(name) for name in cases["transports"]]}
    answers["backends"] = [process_group(backend) for backend in cases["backends"]]
    with (
        mock.patch.object(api, "LocalElasticAgent", agent),
        mock.patch.multiple(c10d, TCPStore=tcp_store, FileStore=file_store, _matches_machine_hostname=lambda _: True),
        mock.patch.multiple(tempfile, mkdtemp=lambda **_: ".", mkstemp=lambda: (0, "")),
        mock.patch("socket.getfqdn", lambda *_: "n1"),
        # Reading every package's metadata would take most of the time.
        mock.patch.object(run.metadata, "entry_points", return_value=run.metadata.entry_points()),
    ):
        answers["launches"] = [torchrun(words, env) for words, env in cases["launches"]]
    json.dump({**answers, "cpus": torch._utils.cpu_count()}, sys.stdout)


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_text()))
