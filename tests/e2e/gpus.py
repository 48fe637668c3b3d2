"""GPUs for lab hosts: the doubles of tests/doubles, which the binary loads as it loads the real libraries."""

from pathlib import Path

from doctor import BINARY, Doctor, agreed

DOUBLES = Path(BINARY).parent / "tests/doubles"
CUDA = DOUBLES / "cuda/libcuda.so.1"
CUBLAS = DOUBLES / "cublas/libcublas.so.12"
NCCL = DOUBLES / "nccl/libnccl.so.2"
NVML = DOUBLES / "nvidia-ml/libnvidia-ml.so.1"


def doubles(cuda="", nccl="", **more):
    """The variables that load them, with the knobs that their sources describe."""
    return {
        "LD_LIBRARY_PATH": f"{CUDA.parent}:{NCCL.parent}:{CUBLAS.parent}:{NVML.parent}",
        "GPU_DOUBLE": cuda,
        "NCCL_DOUBLE": nccl,
        **more,
    }


def run_group(hosts, *flags, env, odd=None, **options):
    """One doctor a host, with a rank for each GPU. `odd` is the last host's variables."""
    group = [f"--master={hosts[0].address}", f"--nnodes={len(hosts)}"]
    envs = [env] * (len(hosts) - 1) + [env if odd is None else odd]
    return agreed([Doctor(host, *flags, *group, env=own, **options) for host, own in zip(hosts, envs, strict=True)])


H100 = {"vendor": "0x10de", "class": "0x030200", "device": "0x2330", "driver": "nvidia"}


def fit(host, cards, device_files):
    """Gives the host a PCI bus with these cards, in the double's slots unless they name one, and a /dev of its own."""
    bus, dev = (host.lab.new_file(name) for name in ("bus", "dev"))
    for folder in (bus, dev / "shm", dev / "dri"):
        folder.mkdir(parents=True)
    for number, card in enumerate(cards):
        slot = bus / card.get("slot", f"0000:{10 + number}:00.0")
        for name, text in card.items():
            (slot / name).parent.mkdir(parents=True, exist_ok=True)
            (slot / name).symlink_to(f"../drivers/{text}") if name == "driver" else (slot / name).write_text(
                f"{text}\n"
            )
    for name in [*device_files, "null", "urandom"]:
        (dev / name).touch()
    host.sh(f"""
        mount --bind {bus} /sys/bus/pci/devices
        for name in null urandom; do mount --bind /dev/$name {dev}/$name; done
        mount --rbind {dev} /dev""")


def nvidia_files(count):
    return [f"nvidia{number}" for number in range(count)] + ["nvidiactl"]
