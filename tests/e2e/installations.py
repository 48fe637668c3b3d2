"""Hosts that lack the program or its libraries."""

import contextlib
import re
from pathlib import Path

from doctor import BINARY
from lab import wait_for


def hide_libraries(host, pattern):
    host.sh(f"for each in $(ldd {BINARY} | awk '/{pattern}/ {{print $3}}'); do mount --bind /dev/null $each; done")


def uninstall(host, also=""):
    """The host has neither the program nor the libraries that only it needs, and a /var/tmp of its own."""
    hide_libraries(host, f"libgloo|libdnnl|libfmt{also}")
    host.sh(f"mount -t tmpfs none /var/tmp; mount -t tmpfs none {Path(BINARY).parent}")


def libraries_under(host, prefix):
    """Those that the host's doctor has loaded from there, once it has met its peers."""
    wait_for(lambda: "ddpdoctor" in host.sh("ss -Htnp state established"))
    maps = ""
    for pid in host.pids():
        with contextlib.suppress(OSError):
            maps += Path(f"/proc/{pid}/maps").read_text()
    return set(re.findall(rf" {re.escape(str(prefix))}.*/(lib[\w+]+)\.so", maps))
