"""A built graph in another process, and on other shapes than it was built for."""

import json
import subprocess
import sys

import pytest
import torch

from helpers import POISON, assert_close, strides_of
from rig import GUARD_BYTE_SIZE, Buffer, Rig

LOADER = """
import json, sys, opgraph, torch
folder, device = sys.argv[1:]
graph = opgraph.load(f"{folder}/plan.json", opgraph.create_handle(device=device))
pack = {uid: values.to(device) for uid, values in torch.load(f"{folder}/pack.pt").items()}
graph.execute(pack, torch.empty(graph.get_workspace_size(), dtype=torch.uint8, device=device))
torch.save({uid: values.cpu() for uid, values in pack.items()}, f"{folder}/pack.pt")
"""


def declare_block(rig, x, w, dtype):
    """A projection, attention over it, and an activation."""
    graph = rig.graph
    x_tensor, w_tensor = rig.input(x), rig.input(w)
    h = graph.matmul(x_tensor, w_tensor).set_data_type(dtype)
    o, _ = graph.sdpa(h, x_tensor, x_tensor, generate_stats=False, attn_scale=0.125, use_causal_mask=True)
    return x_tensor, w_tensor, rig.output(graph.tanh(graph.add(o, x_tensor)), x.shape, dtype)


def expected_block(x, w):
    h, x = (x.double() @ w.double()).to(x.dtype).double(), x.double()
    return torch.tanh(torch.nn.functional.scaled_dot_product_attention(h, x, x, is_causal=True, scale=0.125) + x)


def random_block(dims, dtype):
    return torch.randn(dims).to(dtype), (torch.randn(1, 1, dims[3], dims[3]) / 8).to(dtype)


@pytest.mark.parametrize("origin", ["the same device", "the CPU"])
def test_a_plan_file_runs_in_another_process(device, origin, tmp_path, monkeypatch):
    """A file from another device is planned again."""
    if origin == "the CPU" and device == "cpu":
        pytest.skip("this needs a second device")
    x, w = random_block([2, 3, 40, 64], torch.float16)
    rig = Rig("cpu" if origin == "the CPU" else device)
    tensors = declare_block(rig, x, w, torch.float16)
    rig.build().graph.build_plans()
    rig.graph.save(str(tmp_path / "plan.json"))
    json.loads((tmp_path / "plan.json").read_text())

    uids = [tensor.get_uid() for tensor in tensors]
    torch.save(dict(zip(uids, (x, w, torch.full_like(x, torch.nan)), strict=True)), tmp_path / "pack.pt")
    monkeypatch.setenv("OPGRAPH_CACHE_DIR", str(tmp_path / "cache"))
    subprocess.run([sys.executable, "-c", LOADER, tmp_path, device], check=True)
    assert_close(torch.load(tmp_path / "pack.pt")[uids[2]], expected_block(x, w), slack=2)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_shapes_may_be_overridden_within_the_workspace_that_was_queried(device, dtype):
    rig = Rig(device, is_override_shape_enabled=True)
    x_tensor, w_tensor, y_tensor = declare_block(rig, *random_block([2, 2, 24, 64], dtype), dtype)
    rig.build().graph.build_plans()
    workspace_byte_size = rig.graph.get_workspace_size()

    for dims, order in [([1, 2, 7, 64], None), ([5, 2, 131, 64], [0, 2, 1, 3]), ([2, 2, 24, 64], None)]:
        x, w = random_block(dims, dtype)
        strides = strides_of(dims, order)
        x_buffer, y_buffer = Buffer(dims, strides, dtype), Buffer(dims, strides, dtype)
        x_buffer.write(x)
        workspace = torch.full((workspace_byte_size + GUARD_BYTE_SIZE,), POISON, dtype=torch.uint8).to(device)
        rig.graph.execute(
            {x_tensor: x_buffer.upload(device), w_tensor: w.to(device), y_tensor: y_buffer.upload(device)},
            workspace,
            override_uids=[x_tensor.get_uid(), y_tensor.get_uid()],
            override_shapes=[dims, dims],
            override_strides=[strides, strides],
        )
        assert_close(y_buffer.read(is_output=True), expected_block(x, w), slack=2)
        assert (workspace[workspace_byte_size:].cpu() == POISON).all()
