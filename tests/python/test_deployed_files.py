"""The files of a deployed model and the C interface that reads them, on graphs that come from no front end."""

import json
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import opgraph
from c_model import Buffer, CModel, library
from opgraph._deploy import weights
from opgraph._deploy.package import write_package
from opgraph._handles import open_device
from opgraph.datatypes import _library_type
from opgraph.lowering import Builder, matmul

FLOAT = opgraph.data_type.FLOAT
FILES = ["model.h", "model.plan.json", "model.safetensors"]


def integers(*dims, seed=0):
    return np.random.default_rng(seed).integers(-4, 5, dims).astype(np.float32)


X, W, B = integers(4, 8), integers(8, 16, seed=1), integers(16, seed=2)


def linear(folder, w=W, b=B, device="cpu", names=("x", "w", "b", "y"), unread=(), name="model"):
    builder = Builder(opgraph.pygraph())

    def constant(array, label):
        strides = [step // array.itemsize for step in array.strides]
        return builder.constant(array, array.shape, _library_type(array.dtype), strides, label)

    inputs = {label: builder.input(X.shape, FLOAT) for label in (names[0], *unread)}
    y = builder.output(matmul(inputs[names[0]], constant(w, names[1])) + constant(b, names[2]))
    constant(B, "unused")
    tensors = {label: value.tensor for label, value in inputs.items()}
    whole = SimpleNamespace(graph=builder.graph, inputs=tensors, outputs={names[3]: y}, constants=builder.constants)
    write_package(whole, folder, name, open_device(device))
    return folder


def result(folder, device="cpu", **options):
    y = np.zeros((4, 16), np.float32)
    with CModel(folder, device, **options) as model:
        model.run(in_x=X, out_y=y)
    return y


def contents(folder):
    return {path.name: path.is_dir() or path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    "w",
    [W, np.asfortranarray(W), np.repeat(W, 2, 1)[:, ::2], np.broadcast_to(W[0], W.shape), W.astype(np.float16)],
    ids=["row-major", "column-major", "gaps", "repeats", "half"],
)
def test_a_weight_of_any_layout(tmp_path, device, w):
    assert_array_equal(result(linear(tmp_path, w, device=device), device), X @ w + B)


def test_the_files_serve_another_device(tmp_path, device):
    assert_array_equal(result(linear(tmp_path / "cpu"), None), X @ W + B)
    assert_array_equal(result(linear(tmp_path / "other", device=device), "cpu"), X @ W + B)


def test_the_safetensors_package_reads_and_replaces_the_weights(tmp_path):
    safetensors = pytest.importorskip("safetensors.numpy")
    path = linear(tmp_path) / "model.safetensors"
    np.testing.assert_equal(safetensors.load(path.read_bytes()), {"w": W, "b": B})
    safetensors.save_file({"w": 2 * W, "b": B, "of a type that opgraph lacks": np.zeros(3, np.uint64)}, path)
    assert_array_equal(result(tmp_path), X @ (2 * W) + B)


def test_many_threads_share_a_model(tmp_path, device):
    def work(seed):
        x, y = integers(4, 8, seed=seed), np.zeros((4, 16), np.float32)
        model.run(out_y=y, in_x=x)
        return np.array_equal(y, x @ W + B)

    with CModel(linear(tmp_path, device=device), device) as model, ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(200)))


def test_buffers_that_are_aligned_to_their_elements_alone(tmp_path):
    x, y = np.append(np.float32(0), X)[1:], np.zeros(65, np.float32)[1:]
    with CModel(linear(tmp_path), "cpu") as model:
        model.run(in_x=x, out_y=y)
    assert_array_equal(y.reshape(4, 16), X @ W + B)


@pytest.mark.gpu
def test_buffers_in_the_memory_of_the_gpu(tmp_path):
    y = torch.zeros(4, 16, device="cuda")
    with CModel(linear(tmp_path, device="cuda"), "cuda:0") as model:
        model.run(in_x=torch.from_numpy(X).cuda(), out_y=y)
    assert_array_equal(y.cpu(), X @ W + B)


# Wrong calls and damaged files.


def test_a_wrong_call_writes_nothing(tmp_path):
    y = np.zeros((4, 16), np.float32)
    with CModel(linear(tmp_path), "cpu") as model:
        for arrays, message in [
            ({}, "1 buffers are given, but the model takes 2; was the program compiled with this model's header?"),
            ({"in_z": X}, 'no buffer is named "in_x"'),
            ({"in_x": X[:2]}, 'the buffer "in_x" has 64 bytes, but FLOAT [4, 8] takes 128'),
        ]:
            with pytest.raises(RuntimeError, match=re.escape(message)):
                model.run(out_y=y, **arrays)
        with pytest.raises(RuntimeError, match='the buffer "in_x" is null'):
            model.run_buffers([Buffer(b"in_x", None, X.nbytes), Buffer(b"out_y", y.ctypes.data, y.nbytes)])
        with pytest.raises(RuntimeError, match="no buffer is named"):
            model.run_buffers([Buffer(), Buffer()])
    assert not y.any()


def test_null_arguments_and_wrong_names(tmp_path):
    assert library.opgraph_open(None, None, None) is None
    assert library.opgraph_run(None, None, 0) != 0
    assert library.opgraph_last_error() == b"the model is null"
    library.opgraph_close(None)
    with pytest.raises(RuntimeError, match=r'other\.plan\.json" could not be read'):
        CModel(linear(tmp_path), name="other")
    for device in ["gpu", "cuda:", "cuda:-1", "cuda:0x"]:
        with pytest.raises(RuntimeError, match=f'the device is "{device}"; it must be'):
            CModel(tmp_path, device)


def with_header(edit):
    def damage(data):
        end = 8 + int.from_bytes(data[:8], "little")
        edit(header := json.loads(data[8:end]))
        text = json.dumps(header).encode()
        return len(text).to_bytes(8, "little") + text + data[end:]

    return damage


DAMAGE = [
    (lambda data: b"", "is truncated"),
    (lambda data: data[:40], "is truncated"),
    (lambda data: data[:-1], "is truncated: a tensor goes past its"),
    (lambda data: data + b"\n", "is damaged: 1 bytes follow its last tensor"),
    (lambda data: data[:-1] + bytes([data[-1] ^ 1]), 'is damaged: tensor "b" does not match its checksum'),
    (lambda data: b"PK\x03\x04\x14\0\0\0" + data, "is not in the safetensors format"),
    (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "is a pointer of Git LFS"),
    (lambda data: data[:8] + b"?" + data[9:], "is damaged: the header is not JSON"),
    (with_header(lambda header: header["w"].pop("dtype")), "header.w.dtype is missing"),
    (with_header(lambda header: header["w"].update(shape=[-8, -16])), "[-8, -16], which no tensor can have"),
    (with_header(lambda header: header["w"].update(shape=[2**40, 2**40])), "which no tensor can have"),
    (with_header(lambda header: header["w"].update(shape=[8, 15])), "spans 512 bytes, but FLOAT [8, 15] takes 480"),
    (with_header(lambda header: header["w"].update(data_offsets=[512, 0])), "it must be a start and an end"),
    (with_header(lambda header: header["b"].update(data_offsets=[0, 64])), "its tensors overlap or leave a gap"),
    (with_header(lambda header: header["b"].update(dtype="X", data_offsets=[512, 2**63 - 1])), "is truncated"),
    (with_header(lambda header: header.update(v=header.pop("w"))), 'has no tensor "w"'),
    (with_header(lambda header: header["w"].update(shape=[16, 8])), "FLOAT [16, 8], but the plan needs FLOAT [8, 16]"),
    (with_header(lambda header: header["w"].update(dtype="I32")), 'has "w" as INT32 [8, 16], but the plan needs'),
]


@pytest.mark.parametrize(("damage", "message"), DAMAGE, ids=range(len(DAMAGE)))
def test_damaged_weights_are_refused(tmp_path, damage, message):
    path = linear(tmp_path) / "model.safetensors"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(RuntimeError, match=re.escape(f'the weights file "{path}"') + ".*" + re.escape(message)):
        CModel(tmp_path, "cpu")


def test_missing_weights(tmp_path):
    (linear(tmp_path) / "model.safetensors").unlink()
    with pytest.raises(RuntimeError, match="could not be read: No such file"):
        CModel(tmp_path, "cpu")


def test_no_change_of_one_byte_gives_a_wrong_result(tmp_path):
    path = linear(tmp_path) / "model.safetensors"
    data, refusal_count = path.read_bytes(), 0
    header_size = len(data) - W.nbytes - B.nbytes
    places = [*range(header_size), *range(header_size, len(data), 37)]
    for at in places:
        path.write_bytes(data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :])
        try:
            assert_array_equal(result(tmp_path), X @ W + B)
        except RuntimeError:
            refusal_count += 1
    assert refusal_count > len(places) // 2


# Names.


def test_any_names_give_a_header_that_compiles_as_c_and_cpp(tmp_path):
    hostile = ["int", "INT", "model", "errno", "*/ #error /*", 'a"\\\n#error', "", "输入", "??/", "x" * 300]
    linear(tmp_path, names=("x", "__metadata__", '"\\\n\0é', "buffers */"), unread=hostile)
    text = (tmp_path / "model.h").read_text("ascii")
    assert len(set(re.findall(r"const float\* (in_\w+)", text))) == len(hostile) + 1
    assert "#error" not in text
    include = [flag for flag in opgraph.c_flags() if flag.startswith("-I")]
    for language in [["c", "-std=c99"], ["c++", "-std=c++17"]]:
        command = ["cc", "-x", *language, "-Wall", "-Wextra", "-pedantic", "-Werror", "-fsyntax-only", *include, "-"]
        subprocess.run(command, input=b'#include <errno.h>\n#include "model.h"\n', cwd=tmp_path, check=True)
    y = np.zeros((4, 16), np.float32)
    with CModel(tmp_path, "cpu") as model:
        model.run(in_x=X, out_buffers=y)
    assert_array_equal(y, X @ W + B)


def test_weights_of_one_name_stay_apart(tmp_path):
    assert_array_equal(result(linear(tmp_path, names=("x", "same", "same", "y"))), X @ W + B)


# The folder.


def test_deploying_again_replaces_our_files_and_keeps_the_others(tmp_path):
    folder = linear(tmp_path / "new" / "deep", name="other")
    (linear(folder) / "main.c").write_text("mine")
    linear(folder, w=-W)
    assert sorted(contents(folder)) == ["main.c", *FILES, *(name.replace("model", "other") for name in FILES)]
    assert (folder / "main.c").read_text() == "mine"
    assert_array_equal(result(folder), X @ -W + B)
    assert_array_equal(result(folder, name="other"), X @ W + B)


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("make", [lambda path: path.write_text("mine"), Path.mkdir], ids=["file", "folder"])
def test_a_users_file_of_the_same_name_is_kept(tmp_path, name, make):
    make(tmp_path / name)
    before = contents(tmp_path)
    with pytest.raises(FileExistsError, match=f"{name} was not written by opgraph.deploy"):
        linear(tmp_path)
    assert contents(tmp_path) == before


def test_a_file_in_place_of_the_folder_is_kept(tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(NotADirectoryError):
        linear(tmp_path / "notes")
    assert contents(tmp_path) == {"notes": b"mine"}


def test_a_full_disk_leaves_nothing(tmp_path, monkeypatch):
    def write_half(file, _):
        file.write(b"half")
        raise OSError("No space left on device")

    before = contents(linear(tmp_path))
    monkeypatch.setattr(weights, "write_weights", write_half)
    for folder in [tmp_path, tmp_path / "new" / "deep"]:
        with pytest.raises(OSError, match="No space"):
            linear(folder, w=-W)
        assert contents(tmp_path) == before


@pytest.mark.parametrize("fatal_move", range(6))
def test_an_interruption_among_the_renames_is_undone(tmp_path, monkeypatch, fatal_move):
    before, moves, rename = contents(linear(tmp_path)), iter(range(99)), os.rename

    def interrupted(source, target):
        if next(moves) == fatal_move:
            assert fatal_move == 0 or not (tmp_path / "model.plan.json").exists()  # so a crash now could not mislead
            raise KeyboardInterrupt
        rename(source, target)

    monkeypatch.setattr(Path, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt):
        linear(tmp_path, w=-W)
    assert contents(tmp_path) == before
