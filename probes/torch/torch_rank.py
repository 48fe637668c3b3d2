"""One rank of the PyTorch engine: what workloads/replica.cpp does, under the real DistributedDataParallel.

Its argument is a TorchJob of torch_rank.h. On descriptor 3 it speaks to its doctor as probes/ranks/rank_process.h
describes. It must run on every Python and PyTorch that people train with.
"""

from __future__ import annotations

import contextlib
import copy
import datetime
import functools
import hmac
import json
import math
import mmap
import os
import secrets
import socket
import struct
import sys
import threading
import time
import zlib
from collections.abc import Callable
from typing import Any

STEP, TICKETS, GROUP_RUN, TASK_RESULT = range(4)  # the alternatives of RankNews
SKETCH_PARTS, SIGN_PERIOD, WITNESSES = 4, 1021, 3
LOOPBACK, KEY_LENGTH = "127.0.0.1", 32
torch: Any  # imported only once a failure to do so can be reported


class Doctor:
    def __init__(self) -> None:
        self.pipe = open(3, "rb", closefd=False), open(3, "wb", closefd=False)  # noqa: SIM115
        self.activity = ""
        self.last_shown = 0.0

    def send(self, kind: int, value: Any) -> None:
        body = json.dumps([kind, value], allow_nan=False).encode()
        self.pipe[1].write(struct.pack(">4sII", b"FRM1", len(body), zlib.crc32(body)) + body)
        self.pipe[1].flush()

    def receive(self) -> Any:
        header = self.pipe[0].read(12)
        if len(header) < 12:
            os._exit(0)
        return json.loads(self.pipe[0].read(struct.unpack(">4sII", header)[1]))

    def begin(self, activity: str) -> None:
        self.activity, self.last_shown = activity, 0.0
        self.show_life()

    def show_life(self) -> None:
        if time.monotonic() - self.last_shown > 0.2:
            self.last_shown = time.monotonic()
            self.send(STEP, self.activity)


def if_finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


def flat(tensors: Any) -> Any:
    return torch.cat([each.detach().reshape(-1) for each in tensors])


def checksum(values: Any) -> int:
    """By way of a buffer, since a PyTorch need not have NumPy."""
    content = bytearray(4 * len(values))
    torch.frombuffer(content, dtype=torch.float32).copy_(values)
    return zlib.crc32(content)


def module_for(layer: dict[str, Any]) -> Any:
    nn, channels_in, channels = torch.nn, layer["in"]["channels"], layer["out"]["channels"]
    window = layer["kernel"], layer["stride"], layer["kernel"] // 2
    modules = {
        "convolution": lambda: [nn.Conv2d(channels_in, channels, *window, bias=False)],
        "batch_norm": lambda: [nn.BatchNorm2d(channels)] + [nn.ReLU(True)] * layer["rectifies"],
        "join": lambda: [nn.ReLU(True)],
        "max_pool": lambda: [nn.MaxPool2d(*window)],
        "mean_pool": lambda: [nn.AdaptiveAvgPool2d(1)],
        "linear": lambda: [nn.Flatten(), nn.Linear(channels_in, channels)],
    }
    return nn.Sequential(*modules[layer["kind"]]())


def build_model(layers: list[dict[str, Any]]) -> Any:
    class ResNet(torch.nn.ModuleList):  # type: ignore[misc]
        def forward(self, images: Any) -> Any:
            tensors = [images]
            for i, layer in enumerate(layers):
                x = tensors[layer["input"]]
                tensors.append(self[i](x + tensors[layer["shortcut"]] if layer["kind"] == "join" else x))
            return tensors[-1]

    return ResNet([module_for(layer) for layer in layers])


class Replica:
    def __init__(self, job: dict[str, Any], doctor: Doctor) -> None:
        self.job, self.doctor, self.device = job, doctor, torch.device(job["device"])
        self.model = build_model(job["layers"])
        self.take_file()
        self.model.to(self.device, memory_format=torch.channels_last)
        self.parameters = list(self.model.parameters())
        sizes = [each.numel() for each in self.parameters]
        self.own_gradient = torch.zeros(sum(sizes), device=self.device)
        signs = torch.tensor([1.0 if i * i % SIGN_PERIOD > SIGN_PERIOD // 2 else -1.0 for i in range(SIGN_PERIOD)])
        self.signs = signs.to(self.device).repeat(sum(sizes) // SIGN_PERIOD + 1)[: sum(sizes)]
        # Hooks on the tensors see this rank's gradient before it is averaged, and leave DDP's own path as it is.
        for i, piece in enumerate(self.own_gradient.split(sizes)):
            self.parameters[i].register_hook(functools.partial(self.on_gradient, piece))
        self.forward_starts: list[Any] = []  # after DDP has broadcast the buffers
        self.model.register_forward_pre_hook(lambda *_: self.forward_starts.append(self.now()))
        doctor.begin("setting up DistributedDataParallel")
        device_ids = [self.device] if self.device.type == "cuda" else None
        self.ddp = torch.nn.parallel.DistributedDataParallel(self.model, device_ids=device_ids)
        self.optimiser = torch.optim.SGD(
            self.parameters, lr=self.rates[0], momentum=job["momentum"], weight_decay=job["weight_decay"]
        )
        self.step, self.epoch, self.gradients_seen = 0, -1, 0
        self.order: Any = None
        self.backward_end: Any = None
        self.expected: tuple[Any, float, list[Any]] | None = None

    def take_file(self) -> None:
        file = mmap.mmap(self.job["file"], 0)
        data, weights = self.job["data"], flat(self.model.parameters()).numel()
        count, shape = data["images"] + data["held_out"], data["shape"]
        floats = torch.frombuffer(file, dtype=torch.float32, count=weights + self.job["steps"])
        content = torch.frombuffer(file, dtype=torch.uint8, offset=4 * len(floats))
        torch.nn.utils.vector_to_parameters(floats[:weights].clone(), self.model.parameters())
        self.rates = floats[weights:].tolist()
        self.pixels = content[:-count].view(count, shape["height"], shape["width"], shape["channels"])
        self.labels = content[-count:]

    def load(self, indices: Any) -> tuple[Any, Any]:
        images = (self.pixels[indices].to(self.device).float() - 128) / 64
        return images.permute(0, 3, 1, 2), self.labels[indices].to(self.device).long()

    def batch_of(self, rank: int) -> tuple[Any, Any]:
        """As DistributedSampler deals them."""
        images, ranks, size = self.job["data"]["images"], self.job["ranks"], self.job["batch_size"]
        epoch, number = divmod(self.step, images // ranks // size)
        if epoch != self.epoch:
            generator = torch.Generator().manual_seed(self.job["seed"] + epoch)
            self.epoch, self.order = epoch, torch.randperm(images, generator=generator)
        return self.load(self.order[rank::ranks][number * size : (number + 1) * size])

    def sketch(self, values: Any) -> dict[str, Any]:
        signed = (values * self.signs).double()
        *sums, norm = torch.stack([*(part.sum() for part in signed.chunk(SKETCH_PARTS)), signed.norm()]).tolist()
        return {"sums": sums, "norm": norm} if math.isfinite(norm) else {}

    def now(self) -> Any:
        if self.device.type != "cuda":
            return time.monotonic()
        event = torch.cuda.Event(enable_timing=True)
        event.record()
        return event

    def between(self, start: Any, end: Any) -> float:
        if self.device.type != "cuda":
            return float(end - start)
        end.synchronize()
        return max(float(start.elapsed_time(end)) / 1000, 0)

    def on_gradient(self, piece: Any, gradient: Any) -> None:
        piece.view(gradient.shape).copy_(gradient)
        self.gradients_seen += 1
        if self.gradients_seen % len(self.parameters) == 0:
            self.backward_end = self.now()
        self.doctor.show_life()

    def take_step(self, result: dict[str, Any]) -> None:
        self.doctor.activity = f"step {self.step + 1}"
        self.doctor.show_life()
        start = self.now()
        self.optimiser.param_groups[0]["lr"] = self.rates[self.step]
        self.optimiser.zero_grad()
        images, labels = self.batch_of(self.job["rank"])
        self.forward_starts.clear()
        called_at = self.now()
        loss = torch.nn.functional.cross_entropy(self.ddp(images), labels)
        loss.backward()
        averaged_at = self.now()
        received = flat(each.grad for each in self.parameters)
        self.optimiser.step()
        took = self.between(start, self.now())
        wait = self.between(called_at, self.forward_starts[0]) + self.between(self.backward_end, averaged_at)
        self.step += 1
        transfer = {"sent": self.sketch(self.own_gradient / self.job["ranks"]), "received": self.sketch(received)}
        record = {"loss": if_finite(loss.item()), "compute": max(took - wait, 0), "wait": wait, "buckets": [transfer]}
        result["steps"].append(record)
        if self.expected is not None:
            gradient, scale, recomputed = self.expected
            error = (received - gradient).double().norm().item() / scale
            result["audit"], self.expected = {"error": if_finite(error), "recomputed": recomputed}, None

    def recompute(self) -> None:
        self.doctor.begin("the recomputation of every rank's gradient")
        alone, ranks = copy.deepcopy(self.model), self.job["ranks"]  # so that gradients and statistics stay as they are
        total, scale, recomputed = torch.zeros_like(self.own_gradient), 1e-6, []
        for i in range(ranks):
            images, labels = self.batch_of((self.job["rank"] + i) % ranks)
            loss = torch.nn.functional.cross_entropy(alone(images), labels)
            gradient = flat(torch.autograd.grad(loss, list(alone.parameters()))) / ranks
            total += gradient
            recomputed.append(self.sketch(gradient))
            scale += recomputed[-1].get("norm", 0)
            self.doctor.show_life()
        self.expected = total, scale, recomputed[:WITNESSES]

    def evaluate(self) -> int:
        self.doctor.begin("the test on held-out images")
        for buffer in self.model.buffers():
            torch.distributed.broadcast(buffer, 0)
        self.model.eval()
        first, count, correct = self.job["data"]["images"], self.job["data"]["held_out"], 0
        own = range(first + self.job["rank"], first + count, self.job["ranks"])
        with torch.no_grad():
            for start in range(0, len(own), self.job["batch_size"]):
                images, labels = self.load(list(own[start : start + self.job["batch_size"]]))
                correct += int((self.model(images).argmax(1) == labels).sum())
                self.doctor.show_life()
        return correct

    def perform(self, phase: str, steps: int) -> dict[str, Any]:
        result: dict[str, Any] = {"rank": self.job["rank"], "steps": []}
        if phase == "steps":
            for _ in range(min(steps, self.job["steps"] - self.step)):
                self.take_step(result)
            return result
        if phase == "recompute":
            self.recompute()
        shared = list(self.parameters)
        if phase == "evaluate":
            result["correct"] = self.evaluate()
            shared += [each.float() for each in self.model.buffers()]
        return {**result, "checksum": checksum(flat(shared))}


def open_device(job: dict[str, Any]) -> None:
    torch.set_num_threads(job["threads"])
    if job["device"] != "cpu":
        torch.cuda.set_device(job["device"])
        torch.zeros(1, device=job["device"]).item()
        # TF32 rounds so coarsely that GPUs of two kinds would disagree on a gradient.
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False


def in_background(work: Callable[..., None], *arguments: Any) -> None:
    def quietly() -> None:
        with contextlib.suppress(OSError):  # PyTorch reports a broken connection itself
            work(*arguments)

    threading.Thread(target=quietly, daemon=True).start()


def listen(address: str) -> socket.socket:
    family, _, _, _, endpoint = socket.getaddrinfo(address, 0, type=socket.SOCK_STREAM, flags=socket.AI_NUMERICHOST)[0]
    return socket.create_server(endpoint, family=family, backlog=socket.SOMAXCONN)


def forward(listener: socket.socket, onward: Callable[[socket.socket], socket.socket | None]) -> int:
    """Joins each caller to the connection that `onward` makes for it, if any. Returns the listener's port."""

    def copy_bytes(source: socket.socket, sink: socket.socket) -> None:
        source.settimeout(None)
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        try:
            while data := source.recv(1 << 16):
                sink.sendall(data)
        finally:
            sink.shutdown(socket.SHUT_RDWR)

    def serve(caller: socket.socket) -> None:
        with caller:
            if other := onward(caller):
                in_background(copy_bytes, other, caller)
                copy_bytes(caller, other)

    def accept_all() -> None:
        while True:
            in_background(serve, listener.accept()[0])

    in_background(accept_all)
    return int(listener.getsockname()[1])


def serve_store(ranks: int, timeout: datetime.timedelta) -> Any:
    """On loopback, and on a port that the kernel picks, so it is no live job's."""
    store = functools.partial(torch.distributed.TCPStore, LOOPBACK, wait_for_workers=False)
    if tuple(int(part) for part in torch.__version__.split(".")[:2]) >= (2, 1):
        listener = listen(LOOPBACK)
        return store(listener.getsockname()[1], ranks, True, timeout, master_listen_fd=listener.detach())
    # These open their own socket, on every address, so it is confined afterwards.
    served = store(0, ranks, True, timeout)
    for name in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError), socket.fromfd(int(name), socket.AF_INET6, socket.SOCK_STREAM) as held:
            if held.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
                held.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
                return served
    raise RuntimeError("the store of a PyTorch before 2.1 can't be kept on loopback with a kernel before 5.7")


def open_store(job: dict[str, Any], doctor: Doctor, timeout: datetime.timedelta) -> Any:
    """A TCPStore lets anyone write, so the other ranks come through a gate, with the key that their ticket holds."""
    doctor.begin("opening its store")
    store, ticket = None, ""
    if job["rank"] == 0:
        store, secret = serve_store(job["ranks"], timeout), secrets.token_hex(KEY_LENGTH // 2)
        endpoint = LOOPBACK, store.port

        def admit(caller: socket.socket) -> socket.socket | None:
            caller.settimeout(job["timeout"])
            has_key = hmac.compare_digest(caller.recv(KEY_LENGTH), secret.encode())
            return socket.create_connection(endpoint) if has_key else None

        ticket = f"{forward(listen(job['address']), admit)} {secret}"
    doctor.send(TICKETS, [ticket] * job["ranks"])
    peers = doctor.receive()
    doctor.begin("init_process_group")
    if store is not None:
        return store
    port, key = peers["tickets"][0].split()
    host = LOOPBACK if job["address"] == LOOPBACK else peers["addresses"][0]

    def enter(_: socket.socket) -> socket.socket:
        connection = socket.create_connection((host, int(port)))
        connection.sendall(key.encode())
        return connection

    return torch.distributed.TCPStore(LOOPBACK, forward(listen(LOOPBACK), enter), job["ranks"], False, timeout)


def join_group(job: dict[str, Any], doctor: Doctor) -> None:
    dist, rank, ranks = torch.distributed, job["rank"], job["ranks"]
    timeout = datetime.timedelta(seconds=job["timeout"])
    store = open_store(job, doctor, timeout)
    # NCCL's watchdog aborts a rank that waits, which would pass for the cause. The doctor's own comes first.
    patience = timeout * 10 if job["backend"] == "nccl" else timeout
    dist.init_process_group(job["backend"], store=store, rank=rank, world_size=ranks, timeout=patience)
    doctor.begin("its first allreduce")
    one = torch.ones(1, device=job["device"])
    dist.all_reduce(one)
    one.item()
    doctor.send(GROUP_RUN, {"timed_bytes": 4})


def failure_of(error: Exception, rank: int, step: str) -> dict[str, Any]:
    """PyTorch has one type for most failures, so their kind is known only by their wording."""
    message = " ".join(f"{type(error).__name__}: {error}".split())
    wordings = {
        "timeout": ["timed out", "timeout"],
        "cut_off": ["by peer", "broken pipe", "connection was likely closed", "remote process exited", "socket closed"],
        "out_of_gpu_memory": ["cuda out of memory", "cuda error: out of memory"],
        "error": ["gloo", "nccl", "connection refused"],
    }
    kinds = [kind for kind, words in wordings.items() if any(each in message.lower() for each in words)]
    fault = kinds[0] if kinds and isinstance(error, (RuntimeError, OSError)) else "exception"
    return {"rank": rank, "fault": fault, "step": step, "message": message[:500]}


def main(job: dict[str, Any]) -> None:
    global torch
    doctor, answer = Doctor(), GROUP_RUN
    try:
        doctor.begin(job["importing"])
        import torch.distributed

        doctor.begin(job["opening"])
        open_device(job)
        join_group(job, doctor)
        answer, asked = TASK_RESULT, doctor.receive()["round"]
        doctor.begin("building the model")
        replica = Replica(job, doctor)
        while True:
            doctor.send(answer, {"rounds": [replica.perform(asked["phase"], asked["steps"])]})
            asked = doctor.receive()["round"]
    except Exception as error:
        doctor.send(answer, {"failures": [failure_of(error, job["rank"], doctor.activity)]})
        while True:  # peers may still be reading from this rank, so it stays until the doctor ends it
            doctor.receive()


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
