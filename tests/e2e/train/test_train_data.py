"""Data files, as people have them and as they break."""

import gzip
import random
import sys
from pathlib import Path

import pytest
from conftest import skip_outside_ci
from datasets import (
    FASHION,
    IMAGES,
    LABELS,
    TEST_IMAGES,
    TEST_LABELS,
    cifar_files,
    gzipped,
    idx_files,
    idx_header,
    save,
)
from doctor import BINARY, BRIEF, Doctor, Job, agreed
from lab import wait_for

# Whoever opens the file then waits, for 45 s.
HOLD_A_LEASE = """
import fcntl, signal, sys, time
signal.signal(signal.SIGIO, signal.SIG_IGN)
fcntl.fcntl(file := open(sys.argv[1]), fcntl.F_SETLEASE, fcntl.F_WRLCK)
print("held", flush=True)
time.sleep(60)
"""
IDX, CIFAR = idx_files(), cifar_files()
ZIPPED = gzipped(IDX)
SOUND = {
    "gzipped": ZIPPED,
    "gzipped under plain names": {name: gzip.compress(content) for name, content in IDX.items()},
    "unpacked by a browser": {name + ".gz": content for name, content in IDX.items()},
    "dotted": {name.replace("-idx", ".idx"): content for name, content in IDX.items()},
    "each in a folder": {f"{name}/{name}": content for name, content in IDX.items()},
    "torchvision's": {f"FashionMNIST/raw/{name}": content for name, content in {**IDX, **ZIPPED}.items()},
}
BROKEN = {
    "is truncated: it has 199 of its 200 images": {**IDX, IMAGES: IDX[IMAGES][:-1]},
    "is truncated: it has 40 of its 50 labels": {**IDX, TEST_LABELS: IDX[TEST_LABELS][:-10]},
    "is truncated within its header": {**IDX, IMAGES: IDX[IMAGES][:10]},
    "its gzip stream stops short": {**ZIPPED, IMAGES + ".gz": ZIPPED[IMAGES + ".gz"][:-4]},
    "is damaged": {**ZIPPED, LABELS + ".gz": ZIPPED[LABELS + ".gz"][:-8] + bytes(8)},
    "is empty": {**IDX, LABELS: b""},
    "has no images": {**IDX, TEST_IMAGES: idx_header(0, 12, 12)},
    "goes on after the 200 images": {**IDX, IMAGES: IDX[IMAGES] + b"\n"},
    "is not an IDX file of images: it starts with 00000801": {**IDX, IMAGES: IDX[LABELS]},
    "as a failed download does": {**IDX, IMAGES: b"<html>403 Forbidden</html>"},
    f'has 50 labels, but "{IMAGES}" has 200 images': {**IDX, LABELS: IDX[TEST_LABELS]},
    "has images of 8x8 pixels, but those to train on are 12x12": {**IDX, TEST_IMAGES: idx_files(side=8)[TEST_IMAGES]},
    "a label out of range: 10 for image 199": {**IDX, LABELS: IDX[LABELS][:-1] + b"\x0a"},
    "a side may have 4 to 256": {**IDX, IMAGES: idx_header(1, 2**32 - 1, 2**32 - 1)},
    "past the limit of 2 GiB": {**IDX, IMAGES: idx_header(2**32 - 1, 256, 256)},
    f"lacks {TEST_LABELS}": {**IDX, TEST_LABELS: None},
    "63 images to train on, fewer than one global batch of 2 ranks x 32": idx_files(63),
    "image 39 has 3072 of its 3073 bytes": {**CIFAR, "data_batch_3.bin": CIFAR["data_batch_3.bin"][:-1]},
    "a label out of range: 19 for image 0": {**CIFAR, "test_batch.bin": b"\x13" + CIFAR["test_batch.bin"][1:]},
    "lacks test_batch.bin": {**CIFAR, "test_batch.bin": None},
    "lacks data_batch_2.bin": {**CIFAR, "data_batch_2.bin": None},
    "is a Python pickle": {**CIFAR, "data_batch_1.bin": b"\x80\x02}q"},
    "holds CIFAR-10's Python pickles": {"cifar-10-batches-py/data_batch_1": b"\x80"},
    'unpack "cifar-10-binary.tar.gz" first': {"cifar-10-binary.tar.gz": b""},
    "holds several data sets": {f"{kind}/raw/{name}": IDX[name] for name in IDX for kind in ["MNIST", "FashionMNIST"]},
    "holds neither": {},
}


def train_on(host, folder, *flags):
    return Doctor(host, "--data", folder, *flags, command="train").report()


def test_files_read_the_same_however_they_were_saved(lab, tmp_path):
    host = lab.cluster(1)[0]
    forms = {"plain": IDX, **SOUND}
    runs = {
        name: train_on(host, save(tmp_path / name, files), "--epochs", "2")["train"] for name, files in forms.items()
    }
    assert (runs["plain"]["steps"], runs["plain"]["data"]) == (6, "idx")
    for name, run in runs.items():
        assert run["loss_curve"] == runs["plain"]["loss_curve"], name


def test_cifars_planes_and_labels_are_learnt(lab, tmp_path):
    save(tmp_path / "data/cifar-10-batches-bin", CIFAR)
    report = train_on(lab.cluster(1)[0], tmp_path / "data", "--steps", "80", "--batch-size", "10")
    report.assert_passed()
    assert "200 CIFAR-10 images of 3x32x32" in report.text
    assert report["train"]["accuracy"] > 0.7


@pytest.mark.quiet
def test_fashion_mnist_is_learnt(lab):
    if not Path(FASHION).exists():
        skip_outside_ci("Debian's dataset-fashion-mnist is not installed")
    report = train_on(lab.cluster(1)[0], FASHION)
    report.assert_passed()
    assert "60000 IDX images of 1x28x28" in report.text
    assert report["train"]["accuracy"] > 0.72


@pytest.mark.parametrize(("count", "verdict"), [(2000, "fail"), (200, "incomplete")])
def test_labels_that_do_not_belong_fail_only_where_there_are_enough(lab, tmp_path, count, verdict):
    files = idx_files(count, 200, side=4)
    files[TEST_LABELS] = idx_header(200) + bytes(random.Random(0).choices(range(10), k=200))
    report = train_on(lab.cluster(1)[0], save(tmp_path / "data", files))
    assert report["verdict"] == verdict
    assert ("whether the labels belong" if verdict == "fail" else "the data is too small to judge") in report.text


@pytest.mark.parametrize("words", BROKEN)
def test_unusable_files_are_refused_before_training(lab, tmp_path, words):
    process = lab.cluster(1)[0].start(BINARY, "train", "--data", save(tmp_path / "data", BROKEN[words]))
    assert (process.wait(), process.out) == (2, "")
    assert words in process.err


@pytest.mark.parametrize(("path", "words"), [("/nowhere", "No such file"), ("/etc/passwd", "Not a directory")])
def test_data_must_be_a_folder(lab, path, words):
    process = lab.cluster(1)[0].start(BINARY, "train", "--data", path)
    assert process.wait() == 2
    assert words in process.err


def in_group(lab, tmp_path, *contents):
    job = Job(lab.cluster(len(contents)))
    folders = [save(tmp_path / host.name, files) for host, files in zip(job.env, contents, strict=True)]
    return agreed(
        [
            Doctor(host, "--data", folder, "--steps", "2", env=env, command="train")
            for (host, env), folder in zip(job.env.items(), folders, strict=True)
        ]
    )


def test_nodes_may_keep_the_same_data_in_different_ways(lab, tmp_path):
    assert in_group(lab, tmp_path, IDX, ZIPPED, SOUND["dotted"])["train"]["steps"] == 2


@pytest.mark.parametrize(
    ("odd", "words"),
    [
        ({**IDX, IMAGES: IDX[IMAGES][:-1] + b"\x77"}, "differs"),
        ({**IDX, TEST_LABELS: IDX[TEST_LABELS][:-1] + b"\0"}, "differs"),
        ({**IDX, IMAGES: IDX[IMAGES][:-1]}, "is truncated"),
    ],
)
def test_the_whole_group_learns_whose_data_is_odd(lab, tmp_path, odd, words):
    report = in_group(lab, tmp_path, odd, IDX, IDX)
    assert words in report.blames("invalid-data", "gpu1")["summary"]
    assert report["train"] is None


def test_a_disk_that_stalls_is_not_taken_for_damaged_files(lab, tmp_path):
    hosts = lab.cluster(2)
    folder = save(tmp_path / "data", IDX)
    holder = hosts[0].start(sys.executable, "-c", HOLD_A_LEASE, folder / IMAGES)
    wait_for(lambda: holder.out)
    alone = Doctor(hosts[0], "--data", folder, command="train", timeout=BRIEF).process
    assert alone.wait() == 2 and "raise --timeout" in alone.err
    report = Job(hosts).check("--data", folder, command="train", timeout=BRIEF)
    assert "raise --timeout" in report.finding("invalid-data")["fix"]["text"]


def test_data_smaller_than_the_groups_batch_is_refused(lab, tmp_path):
    report = in_group(lab, tmp_path, *[idx_files(95)] * 3)
    assert "fewer than one global batch of 3 ranks x 32" in report.blames("invalid-data")["summary"]
