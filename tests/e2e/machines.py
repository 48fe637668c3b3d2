"""Whole GPU machines, from their descriptions in tests/doubles/machines: a sysfs, a /dev, and the doubles' knobs."""

import tomllib
from pathlib import Path

from gpus import doubles

DESCRIPTIONS = Path(__file__).parents[1] / "doubles/machines"


def described(name):
    own = tomllib.loads((DESCRIPTIONS / f"{name}.toml").read_text())
    if "based_on" not in own:
        return {"ports": [], "env": {}, "visible": range(len(own["gpus"])), **own}
    base = described(own["based_on"])
    return {**base, **own, "cuda": base["cuda"] | own["cuda"]}


def bus_id(part):
    return part["path"].rpartition("/")[2]


def knobs(values):
    return " ".join(f"{name}={value}" for name, value in values.items())


def write(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(f"{text}\n")


class Machine:
    """A test plants a fault by changing `gpus`, `ports` or the knobs, before it calls install()."""

    def __init__(self, name):
        self.data = described(name)
        self.gpus, self.ports, self.visible = self.data["gpus"], self.data["ports"], list(self.data["visible"])
        self.cuda, self.nccl, self.cublas = self.data["cuda"], self.data["nccl"], {}
        self.unstarted = []  # on the bus, and not shown by CUDA

    def add_card(self, tree, seen, part, files):
        card = self.data["card"]
        folder = tree / "devices" / part["path"]
        for step in [folder, *folder.parents][: part["path"].count("/")]:
            write(step / "max_link_width", card["lanes"])
            write(step / "max_link_speed", f"{card['gigatransfers']}.0 GT/s PCIe")
        write(folder.parent / "max_link_width", part.get("lanes", card["lanes"]))
        for name, text in {
            **files,
            "numa_node": part["numa"],
            "iommu_group/type": card.get("iommu", "identity"),
        }.items():
            write(folder / name, text)
        (tree / "bus" / bus_id(part)).symlink_to(seen / "devices" / part["path"])
        return folder

    def write_tree(self, tree, seen):
        """It returns the script that mounts it on a host which sees the tree as `seen`."""
        (tree / "bus").mkdir(parents=True)
        card = self.data["card"]
        for gpu in self.gpus:
            folder = self.add_card(
                tree, seen, gpu, {"vendor": "0x10de", "class": card["class"], "device": card["device"]}
            )
            (folder / "driver").symlink_to("../drivers/nvidia")
        for port in self.ports:
            self.add_card(
                tree, seen, port, {"vendor": "0x15b3", "class": "0x020700", "device": self.data["port_model"]}
            )
        flags = "fpu hypervisor" if self.data.get("is_virtual") else "fpu"
        write(tree / "cpuinfo", f"processor\t: 0\nmodel name\t: A CPU\nflags\t\t: {flags}")
        for name in [
            "nvidiactl",
            "null",
            "urandom",
            *(f"nvidia{number}" for number in [*self.visible, *self.unstarted]),
        ]:
            write(tree / "dev" / name, "")
        for name in ("shm", "infiniband"):
            (tree / "dev" / name).mkdir()
        return f"""
            mount --bind {seen}/bus /sys/bus/pci/devices
            mount --bind {seen}/cpuinfo /proc/cpuinfo
            for name in null urandom shm; do mount --bind /dev/$name {seen}/dev/$name; done
            mount --rbind {seen}/dev /dev"""

    def install(self, host):
        """Returns the host's variables. Its RDMA ports are only in NCCL's log: verbs needs the guest's Soft-RoCE."""
        tree = host.lab.new_file("machine")
        host.sh(self.write_tree(tree, tree))
        ledger = host.lab.new_file("ledger")
        ledger.mkdir()
        self.cuda["ledger"] = ledger
        return self.env()

    def env(self):
        cuda = {**self.cuda, "version": 12080, "gpus": len(self.visible), "unstarted": len(self.unstarted)}
        active = [port for port in self.ports if not port.get("down")]
        nccl = {**self.nccl, "ports": ",".join(port["name"] for port in active)}
        for number, slot in enumerate([*self.visible, *self.unstarted]):
            gpu = self.gpus[slot]
            own = {name: value for name, value in gpu.items() if name not in ("path", "numa")}
            cuda |= {f"{name}@{number}": value for name, value in {**own, "bus": bus_id(gpu).upper()}.items()}
            nccl[f"nic@{number}"] = next((i for i, port in enumerate(active) if port.get("gpu") == slot), 0)
        return doubles(knobs(cuda), knobs(nccl), CUBLAS_DOUBLE=knobs(self.cublas), **self.data["env"])
