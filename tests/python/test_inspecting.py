"""profile, trace and check_kernels. Kernels that are wrong on purpose are in tests/cpp/inspect."""

import numpy
import pytest
import torch

import opgraph
from helpers import Harness


def layers(device, count, dtype=torch.float32):
    """Equal layers of two matmuls, a kernel each: the graph, its output, and what PyTorch makes of them."""
    g = Harness(device, dtype)
    expected = torch.randn(64, 96).to(dtype)
    x = g.input(expected, "x")
    for index in range(count):
        for name, dims in [("down", (96, 32)), ("up", (32, 96))]:
            w = (torch.randn(dims) / dims[0] ** 0.5).to(dtype)
            x = g.matmul(x, g.input(w), name=f"{name}{index}").set_data_type(dtype)
            expected = expected.double() @ w.double()
    return g, g.output(x), expected


def test_a_profile_counts_each_kernels_work(device):
    g, y, expected = layers(device, 1)
    result = torch.zeros(64, 96, device=device)
    profile = g.profile(g.pack | {y: result})
    down, up = profile.kernels
    assert (down.index, down.nodes, down.shapes) == (0, '"down0": matmul', "f32[64, 96] f32[96, 32]")
    assert (up.index, up.nodes, up.shapes) == (1, '"up0": matmul', "f32[64, 32] f32[32, 96]")
    for kernel in profile.kernels:
        assert (kernel.byte_count, kernel.operation_count) == (4 * (64 * 96 + 96 * 32 + 64 * 32), 2 * 64 * 96 * 32)
        assert f"kernel {kernel.index}: {kernel.engine} ({kernel.label}), {kernel.estimated_time:.1f} us" in g.explain()
        assert kernel.time > 0
        assert kernel.share_of_floor == pytest.approx(kernel.floor_time / kernel.time)
    assert profile.time == pytest.approx(down.time + up.time)
    assert profile.floor_time == pytest.approx(down.floor_time + up.floor_time)
    torch.testing.assert_close(result.cpu(), expected.float(), atol=1e-4, rtol=1e-4)


def test_equal_kernels_share_a_row_of_the_table(device):
    g, _, _ = layers(device, 200)
    profile = g.profile(g.pack)
    assert [kernel.index for kernel in profile.kernels] == list(range(400))
    head, columns, *rows = str(profile).splitlines()
    assert head.startswith(f"400 kernels on {device}")
    assert columns.split()[:5] == ["kernel", "calls", "share", "each", "estimate"]
    calls = {int(row.split()[0]): int(row.split()[1]) for row in rows if not row.startswith("by engine")}
    assert set(calls) == {kernel.first_equal_index for kernel in profile.kernels}
    assert len(calls) <= 4
    assert sum(calls.values()) == 400
    assert f"and {400 - next(iter(calls.values()))} more kernels: " in profile.table(1)


def test_a_profile_leaves_out_what_prepare_has_run(device):
    g = Harness(device)
    w = g.input(torch.randn(96, 96))
    g.output(g.matmul(g.input(torch.randn(64, 96)), g.matmul(w, w)))
    assert [kernel.index for kernel in g.profile(g.pack).kernels] == [0, 1]
    g.prepare({w: g.pack[w]})
    assert [kernel.index for kernel in g.profile(g.pack).kernels] == [1]


def test_a_gather_is_not_charged_for_its_whole_table(device):
    g = Harness(device)
    g.output(g.gather(g.input(torch.randn(5000, 32)), g.input(torch.arange(4, dtype=torch.int32)[:, None]), axis=0))
    assert g.profile(g.pack).kernels[0].byte_count == 4 * (4 + 2 * 4 * 32)


def test_numpy_arrays_serve_on_any_device(device, tmp_path):
    g, y, expected = layers(device, 1)
    pack = {tensor: array.cpu().numpy() for tensor, array in g.pack.items()}
    assert len(g.profile(pack).kernels) == 2
    assert g.check_kernels(pack)
    numpy.testing.assert_allclose(numpy.load(g.trace(pack, tmp_path)[y]), expected, atol=1e-4)


@pytest.mark.parametrize("method", ["profile", "check_kernels"])
def test_a_missing_input_is_named(method, device):
    g, _, _ = layers(device, 1)
    with pytest.raises(ValueError, match=r'tensor "x" \(uid 1\) has no buffer'):
        getattr(g, method)({})


def test_a_trace_has_what_fusion_keeps_out_of_memory(device, tmp_path):
    x, w, b = torch.randn(8, 16), torch.randn(16, 12), torch.randn(1, 12)
    g = Harness(device)
    product = g.matmul(g.input(x), g.input(w), name="proj")
    biased = g.add(product, g.input(b)).set_name("biased")
    turned = g.transpose(g.relu(biased), [1, 0])
    g.exp(biased, name="unused")
    y = g.output(g.neg(turned), [12, 8], [1, 20])
    explanation = g.explain()

    files = g.trace(g.pack, tmp_path / "new" / "folder")
    names = ["0_proj_C", "1_biased", "2_relu_fwd_OUT_0", "3_transpose_Y", "4_unused_OUT_0", "5_neg_OUT_0"]
    assert [path.stem for path in files.values()] == names
    assert sorted((tmp_path / "new" / "folder").iterdir()) == list(files.values())
    assert files["biased"] == files[biased] == files[biased.get_uid()]
    z = x @ w + b
    for path, expected in zip(files.values(), [x @ w, z, z.relu(), z.relu().T, z.exp(), -z.relu().T], strict=True):
        torch.testing.assert_close(torch.from_numpy(numpy.load(path)), expected, atol=1e-4, rtol=1e-4)
    assert list(files)[-1] is y
    assert g.explain().splitlines()[:-1] == explanation.splitlines()[:-1]
    assert product.get_is_virtual()


@pytest.mark.parametrize(
    ("declared", "saved"),
    [
        ("HALF", "float16"),
        ("BFLOAT16", "float32"),
        ("DOUBLE", "float64"),
        ("FP8_E4M3", "float32"),
        ("FP4_E2M1", "float32"),
        ("INT4", "int8"),
        ("UINT8", "uint8"),
        ("UINT16", "uint16"),
        ("INT32", "int32"),
        ("INT64", "int64"),
        ("BOOLEAN", "bool"),
    ],
)
def test_a_trace_saves_each_type_as_one_that_numpy_has(declared, saved, device, tmp_path):
    x = torch.tensor([[0.0, 1, 2, 3], [4, 6, 0, 1]])
    g = Harness(device)
    cast = g.identity(g.input(x)).set_data_type(opgraph.data_type[declared])
    g.output(g.identity(cast))
    array = numpy.load(g.trace(g.pack, tmp_path)[cast])
    assert array.dtype == saved
    assert array.tolist() == x.numpy().astype(saved).tolist()


def test_a_trace_saves_complex_and_empty_tensors(device, tmp_path):
    a = torch.randn(1, 4, 4, dtype=torch.complex64)
    g = Harness(device, torch.complex64, intermediate_data_type=torch.complex64)
    x = g.input(a)
    square = g.matmul(x, x)
    g.output(g.matmul(square, x))
    empty = g.output(g.relu(g.input(torch.zeros(0, 3))), dtype=torch.float32)
    files = g.trace(g.pack, tmp_path)
    numpy.testing.assert_allclose(numpy.load(files[square]), a @ a, atol=1e-4)
    assert numpy.load(files[empty]).shape == (0, 3)


def test_names_stay_harmless_in_file_names(device, tmp_path):
    names = ["../../out", "/abs", "a\nb; c", "same", "same", "-rf", "..", "é" * 300, "x" * 300, "nul\0byte"]
    g = Harness(device)
    x = g.input(torch.ones(2))
    for name in names:
        x = g.add(x, x).set_name(name)
    g.output(x)
    files = list(g.trace(g.pack, tmp_path / "a" / "b").values())
    stems = ["0_out", "1_abs", "2_a_b_c", "3_same", "4_same", "5_rf", "6", "7", "8_" + "x" * 100, "9_nul_byte"]
    assert files == [tmp_path / "a" / "b" / f"{stem}.npy" for stem in stems]
    assert sorted(path for path in tmp_path.rglob("*") if path.is_file()) == files
    assert [numpy.load(path)[0] for path in files] == [2 ** (index + 1) for index in range(len(names))]


def test_a_trace_says_why_it_cannot_write(device, tmp_path):
    g, _, _ = layers(device, 1)
    (tmp_path / "file").write_text("kept")
    with pytest.raises(RuntimeError, match=r'the folder ".*/file/sub" could not be made: Not a directory'):
        g.trace(g.pack, tmp_path / "file" / "sub")
    (tmp_path / "0_down0_C.npy").mkdir()
    with pytest.raises(RuntimeError, match=r'0_down0_C\.npy" could not be written: Is a directory'):
        g.trace(g.pack, tmp_path)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_right_kernels_pass_the_check(dtype, device):
    g, _, _ = layers(device, 2, dtype=dtype)
    report = g.check_kernels(g.pack)
    assert report
    assert report.first_difference is None
    assert [(kernel.index, kernel.is_compared) for kernel in report.kernels] == [(index, True) for index in range(4)]
    assert str(report) == "compared 4 kernels with the reference: none differs\n"


def test_cancellation_is_not_a_difference(device):
    """The sum is all rounding error, so that no relative tolerance holds."""
    x = torch.randn(1, 50_000)
    g = Harness(device)
    g.output(g.reduction(g.input(x - x.mean()), opgraph.reduction_mode.ADD), [1, 1])
    assert g.check_kernels(g.pack)


def test_the_check_names_the_first_kernel_that_differs(device):
    """Two results of the last kernel are given one buffer, which cannot hold both."""
    g, _, _ = layers(device, 1)
    first = g.output(g.exp(g.input(torch.zeros(3, 5)), name="one"))
    second = g.output(g.neg(first, name="minus one"))
    shared = torch.zeros(3, 5, device=device)
    report = g.check_kernels(g.pack | {first: shared, second: shared})
    assert not report
    assert [kernel.nodes for kernel in report.kernels if kernel.is_different] == ['"one": exp; "minus one": neg']
    assert "f32[3, 5] differs in 15 of 15 elements; the worst, at [0, 0], is " in report.first_difference.finding
    assert f"1 differs\nkernel {report.first_difference.index}, " in str(report)


def test_the_check_follows_ragged_attention(device):
    """The buffers end with their last rows, far short of the declared dims."""
    g = Harness(device, torch.float16)
    lengths = g.input(torch.tensor([5, 0, 20], dtype=torch.int32).view(3, 1, 1, 1))
    offsets = g.input(torch.tensor([0, 5, 5, 25], dtype=torch.int32).view(4, 1, 1, 1) * 128)
    dims, strides = [3, 2, 4096, 64], [4096 * 128, 64, 128, 1]
    q, k, v = (g.tensor(dims, strides, ragged_offset=offsets) for _ in range(3))
    o, _ = g.sdpa(q, k, v, use_padding_mask=True, seq_len_q=lengths, seq_len_kv=lengths, generate_stats=False)
    g.output(o, dims, strides).set_ragged_offset(offsets)
    report = g.check_kernels(g.pack | {each: torch.randn(25 * 128, device=device).half() for each in (q, k, v, o)})
    assert report
    assert all(kernel.is_compared for kernel in report.kernels)


@pytest.mark.gpu
def test_a_kernel_that_cannot_be_compared_is_reported():
    if torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("only Hopper's kernels draw cuDNN's numbers")
    g = Harness("cuda", torch.float16)
    q = g.input(torch.randn(1, 2, 128, 64).half())
    seed, offset = (g.input(torch.ones(1, 1, 1, 1, dtype=torch.int64)) for _ in range(2))
    g.output(g.sdpa(q, q, q, dropout=(0.5, seed, offset), generate_stats=False)[0], [1, 2, 128, 64])
    report = g.check_kernels(g.pack)
    assert report
    assert "not compared: kernel 0" in str(report)
    assert "draws cuDNN's random numbers" in report.kernels[0].finding
