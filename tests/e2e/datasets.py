"""Small data sets in the formats that `train --data` reads. An image's label is the height of its bright band."""

import gzip
import random
import struct

FASHION = "/usr/share/datasets/fashion-mnist"
IMAGES, LABELS = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"
TEST_IMAGES, TEST_LABELS = "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"


def plane(label, side, dice):
    return b"".join(bytes(b | 192 if row <= label else b & 63 for b in dice.randbytes(side)) for row in range(side))


def idx_header(*sizes):
    return struct.pack(f">{1 + len(sizes)}I", 0x800 + len(sizes), *sizes)


def idx_files(count=200, held_out=50, side=12, seed=0):
    dice, files = random.Random(seed), {}
    for images, labels, n in [(IMAGES, LABELS, count), (TEST_IMAGES, TEST_LABELS, held_out)]:
        files[images] = idx_header(n, side, side) + b"".join(plane(i % 10, side, dice) for i in range(n))
        files[labels] = idx_header(n) + bytes(i % 10 for i in range(n))
    return files


def cifar_files(count=40):
    dice = random.Random(0)
    names = [*(f"data_batch_{i}.bin" for i in range(1, 6)), "test_batch.bin"]
    return {
        name: b"".join(bytes([i % 10]) + plane(i % 10 * 3, 32, dice) + dice.randbytes(2048) for i in range(count))
        for name in names
    }


def gzipped(files):
    return {name + ".gz": gzip.compress(content) for name, content in files.items()}


def save(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        if content is not None:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
    return folder
