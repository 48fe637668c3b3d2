"""A QEMU guest that has this machine's files, read-only, and no network card. It runs shell scripts as root."""

import shutil
import subprocess
from pathlib import Path

from lab import wait_for

LONGEST_LIFE = 3000
MODULES = "virtio_pci 9pnet_virtio 9p veth crc32_generic crc32c_generic ib_uverbs rdma_rxe nf_tables"
INIT = """#!/busybox sh
/busybox --install -s /bin
export PATH=/bin
for module in /modules/*; do insmod $module; done
options=trans=virtio,version=9p2000.L,msize=512000
mount -t 9p -o $options,ro,cache=loose host /host
cd /host
mount -t proc none proc; mount -t sysfs none sys; mount -t devtmpfs none dev; mount -t tmpfs none run
mkdir dev/shm; mount -t tmpfs -o size=2g none dev/shm
mount -t 9p -o $options shared mnt
export PATH=/usr/bin:/usr/sbin:/bin
exec chroot /host sh -c '
  cd /mnt; n=1
  while :; do
    until [ -e $n.sh ]; do sleep 0.2; done
    bash -e $n.sh > $n.out 2>&1; echo $? > $n.draft; mv $n.draft $n.status; n=$((n + 1))
  done'
"""


def build_initrd(kernel: Path, folder: Path) -> Path:
    root = folder / "initrd"
    for name in ("bin", "host", "modules"):
        (root / name).mkdir(parents=True)
    (version,) = (kernel / "lib/modules").iterdir()
    listing = subprocess.check_output(
        ["/sbin/modprobe", "-d", kernel, "-S", version.name, "-a", "--show-depends", *MODULES.split()], text=True
    )
    modules = dict.fromkeys(line.split()[1] for line in listing.splitlines() if line.startswith("insmod"))
    for number, module in enumerate(modules):
        shutil.copy(module, root / f"modules/{number:02}.ko")
    shutil.copy("/bin/busybox", root)
    (root / "init").write_text(INIT)
    (root / "init").chmod(0o755)
    subprocess.run("find . | cpio --quiet -o -H newc > ../initrd.cpio", shell=True, cwd=root, check=True)
    return folder / "initrd.cpio"


class Guest:
    def __init__(self, kernel: Path, folder: Path) -> None:
        self.shared = folder / "shared"  # /mnt in the guest
        self.shared.mkdir()
        self._console = folder / "console"
        self._count = 0
        (image,) = kernel.glob("boot/vmlinuz-*")
        flags = f"""-accel tcg -cpu max -smp 2 -m 6144 -nic none -nodefaults -display none -no-reboot
            -kernel {image} -initrd {build_initrd(kernel, folder)} -serial file:{self._console}
            -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap
            -virtfs local,path={self.shared},mount_tag=shared,security_model=none"""
        command = ["qemu-system-x86_64", *flags.split(), "-append", "console=ttyS0 quiet panic=-1"]
        self._qemu = subprocess.Popen(["timeout", str(LONGEST_LIFE), *command])

    def sh(self, script: str) -> str:
        self._count += 1
        base = self.shared / str(self._count)
        base.write_text(script)
        base.rename(base.with_suffix(".sh"))
        status = base.with_suffix(".status")
        wait_for(lambda: status.exists() or self._qemu.poll() is not None, 300)
        assert status.exists(), self._console.read_text(errors="replace")
        output = base.with_suffix(".out").read_text(errors="replace")
        assert status.read_text() == "0\n", output
        return output

    def close(self) -> None:
        self._qemu.terminate()
        self._qemu.wait(60)
