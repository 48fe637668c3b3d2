"""Copies frames between two interfaces, and damages the large ones that come from the first.

Virtual links leave checksums to an offload engine that never runs, so TCP doesn't notice: just as with a real card
that damages data before it computes the checksum.
"""

import select
import socket
import sys
import time

SOL_PACKET, PACKET_VNET_HDR, PACKET_IGNORE_OUTGOING, ETH_P_ALL = 263, 15, 23, 3


def tap(interface):
    raw = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
    raw.setsockopt(SOL_PACKET, PACKET_VNET_HDR, 1)
    raw.setsockopt(SOL_PACKET, PACKET_IGNORE_OUTGOING, 1)
    raw.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 << 20)
    raw.bind((interface, ETH_P_ALL))
    return raw


card, switch = tap(sys.argv[1]), tap(sys.argv[2])
print("ready", flush=True)
deadline = time.monotonic() + 120
while time.monotonic() < deadline:
    for source in select.select([card, switch], [], [], 1)[0]:
        frame = bytearray(source.recv(1 << 17))
        if source is card and len(frame) > 1400:
            frame[1300] ^= 0x10
        (switch if source is card else card).send(frame)
