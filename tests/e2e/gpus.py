"""GPUs for lab hosts: the doubles of tests/doubles, which the binary loads as it loads the real libraries."""

from pathlib import Path

from doctor import BINARY, Doctor, agreed

DOUBLES = Path(BINARY).parent / "tests/doubles"
CUDA = DOUBLES / "cuda/libcuda.so.1"
CUBLAS = DOUBLES / "cublas/libcublas.so.12"
NCCL = DOUBLES / "nccl/libnccl.so.2"


def doubles(cuda="", nccl="", **more):
    """The variables that load them, with the knobs that their sources describe."""
    return {
        "LD_LIBRARY_PATH": f"{CUDA.parent}:{NCCL.parent}:{CUBLAS.parent}",
        "GPU_DOUBLE": cuda,
        "NCCL_DOUBLE": nccl,
        **more,
    }


def run_group(hosts, *flags, env, odd=None, **options):
    """One doctor a host, with a rank for each GPU. `odd` is the last host's variables."""
    group = [f"--master={hosts[0].address}", f"--nnodes={len(hosts)}"]
    envs = [env] * (len(hosts) - 1) + [env if odd is None else odd]
    return agreed([Doctor(host, *flags, *group, env=own, **options) for host, own in zip(hosts, envs, strict=True)])
