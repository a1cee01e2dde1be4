"""Each rule and decomposition of the PyTorch back end, against eager PyTorch, with gradients."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from compiled import assert_like_eager, compiled, relative_error, results_and_gradients


@pytest.fixture(autouse=True)
def without_tf32():
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


@pytest.fixture
def floats(device):
    return lambda *shape, dtype=torch.float32: torch.randn(shape, device=device, dtype=dtype).requires_grad_()


@pytest.fixture
def integers(device):
    return lambda low, high, *shape: torch.randint(low, high, shape, device=device)


def test_arithmetic(floats):
    def function(x, y):
        p = x.abs() + 0.5
        return [
            *(x + y, torch.add(x, y, alpha=3), x - 2, 2 - x, torch.rsub(x, y, alpha=2), x * y, x / y, -x, 1 / p),
            *(p**y, x**2, p**-0.5, 2**x, p.sqrt(), p.rsqrt(), x.exp(), x.exp2(), p.log(), p.log2(), p.log10()),
            *(x.sin(), x.cos(), (x / 4).tan(), x.erf(), x.floor(), x.ceil(), x.trunc(), x.sign()),
            *(x.maximum(y), x.minimum(y), x.clamp(-0.5, 0.5), x.clamp(min=y), x.clamp(max=0), x.clamp_min(0.25)),
            *(x % 0.75, x.fmod(0.75), torch.where(x > y, x, 0.0), x.masked_fill(y > 0, -1), x.lerp(y, 0.25)),
            *(x.round(), x.expm1(), p.log1p(), x.sinh(), x.cosh(), x.asinh(), (p + 1).acosh(), x.atan(), x.atan2(y)),
            *((x / 9).asin(), (x / 9).acos(), (x / 9).atanh(), F.logsigmoid(x), x.logaddexp(y)),
            *(x.addcmul(x, y, value=2), x.addcdiv(y, p), x.nan_to_num()),
        ]

    assert_like_eager(function, floats(3, 5), floats(5), rtol=1e-4, atol=1e-4)


def test_integers_logic_and_promotion(floats, integers):
    def function(i, j, x, scalar):
        a, b, half = i > 0, x < 0, x.half()
        return [
            *(i + j, i * 2.5, i / j, i // j, i % j, i.fmod(j), i.div(j, rounding_mode="trunc"), i // -3, i**2),
            *(i.to(torch.uint8), (i * 50).to(torch.int8), (x * 3).long(), x.bool(), a.float(), a + b, a * 2, i.exp()),
            *(a & b, a | b, a ^ b, ~a, x.logical_and(i), x.logical_not(), i == j, i != 2, i <= 0.5, i.byte() < 300),
            *(i & j, i | 5, i ^ j, ~i, i << j, i >> 1, i.short() * 9000),
            *(half * scalar, half + i, i.int() + scalar.long(), x.double() * 0.1, torch.full_like(half, 0.1) == 0.1),
            *((x / 0).isinf(), x.log().isnan(), x.log().sign(), torch.where(a, i, x)),
        ]

    inputs = integers(-9, 9, 4, 6), integers(1, 5, 6), floats(4, 6).detach(), floats(dtype=torch.float64).detach()
    assert_like_eager(function, *inputs)


def test_the_rarer_decompositions(floats, integers):
    def function(x, y, index):
        p, image = x.sigmoid(), x.view(1, 4, 2, 3)
        return [
            *(x.addr(x[:, 0], y[0]), x.frac(), x.detach().heaviside(y.detach()), x.isneginf(), x.isposinf()),
            *(x.detach().nansum(1), *torch.std_mean(x, 0), x.xlogy(p), x.index_fill(1, index, 2), F.hardshrink(x)),
            *(torch.eye(3, device=x.device), F.softshrink(x)),
            *(F.channel_shuffle(image, 2), F.pixel_unshuffle(x[None], 2), F.unfold(image.detach(), 2)),
            F.pad(image, (1, 1, 1, 0), "reflect"),
            *(F.interpolate(image, (5, 4), mode="bicubic"), F.interpolate(x[None], 9, mode="linear")),
            torch._weight_norm(x.detach(), y.detach()[:, :1].contiguous()),
        ]

    assert_like_eager(function, floats(4, 6), floats(4, 6), integers(0, 6, 2), rtol=1e-4, atol=1e-4)


def test_binary_cross_entropy_leaves_at_most_its_assertions_to_pytorch(floats):
    def function(x, y):
        return F.binary_cross_entropy(x.sigmoid(), y.sigmoid())

    inputs, (ours, report) = (floats(4, 6), floats(4, 6).detach()), compiled(function)
    actual, expected = (results_and_gradients(each, inputs) for each in (ours, function))
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)
    assert {each.op for each in report.fallbacks} <= {"aten._assert_async.msg"}


def test_activations(floats):
    def function(x, slope):
        plain = F.relu, F.relu6, F.gelu, F.silu, F.sigmoid, F.tanh, F.mish, F.selu, F.celu, F.elu, F.glu, F.softsign
        hard = F.hardtanh, F.hardswish, F.hardsigmoid, F.leaky_relu, F.softplus
        others = F.gelu(x, approximate="tanh"), F.softplus(x, 2, 1), F.prelu(x, slope), F.threshold(x, 0.5, 2)
        return *[each(x * 3) for each in plain + hard], *others

    assert_like_eager(function, floats(3, 8), floats(8), rtol=1e-4, atol=1e-4)


def test_views_joins_and_fills(floats):
    def function(x):
        views = [
            *(x.view(6, -1), x.permute(2, 0, 1), x[0].t(), x.transpose(0, 2).reshape(-1), x[:, None], x[:1].squeeze()),
            *(x[:, :1].expand(-1, 5, -1), x[..., 1::2], x[-1], x[:, 2:2], *x.split(3, -1), *x.split([1, 2], 1)),
            *(*x.unbind(), x.flip(0, 2), x.repeat(2, 1, 2, 1), x.roll(1, 1), x.tril(1), x.triu(-1), x[0, 0, 0]),
            *(torch.cat([x, x.new_empty(0), x * 2], 1), torch.stack([x, -x], -1)),
            *(x.as_strided((6, 1, 4), (1, 9, 6)), x.mT.as_strided((2, 12), (1, 2))),
            *(F.pad(x, (1, 2, 0, -1), value=3), F.pad(x, (2, 1), mode="reflect")),
        ]
        fills = x.new_ones(2), torch.zeros_like(x), torch.full((2,), 1.5, device=x.device), x.new_tensor([1.0, 2.0])
        ranges = [torch.arange(*bounds, device=x.device) for bounds in [(3,), (2, 7), (1, 0, -0.25)]]
        return [(each * 2).contiguous() for each in (*views, *fills, *ranges, F.pad(x.detach(), (1, 2), "replicate"))]

    assert_like_eager(function, floats(2, 3, 4))


def test_indexing(floats, integers):
    def function(x, rows, columns, spread):
        unique = torch.arange(3, device=x.device) * 2
        written = x.clone()
        written[1:3], written[:, 0], written[::2, 5] = x[:2] * 2, 1, x[0, 0]
        written[x > 1] = 0
        return [
            *(F.embedding(rows, x), F.embedding(rows, x, padding_idx=1), x.index_select(1, columns), written),
            *(
                x[rows, columns - 6],
                x[:, rows],
                x.gather(1, spread),
                x.scatter_add(1, spread, x),
                x.scatter(1, spread, 2),
            ),
            *(
                x.index_copy(0, unique, x[:3] * 2),
                x.index_copy(1, columns[:1], x[:, :1]),
                x.index_add(1, columns, x[:, :4]),
            ),
            x.index_put((rows, columns), x[0, :4], accumulate=True),
        ]

    assert_like_eager(function, floats(5, 6), integers(0, 5, 3, 4), integers(0, 6, 4), integers(0, 6, 5, 6))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_gradient_of_an_embedding_sums_many_rows(floats, integers, dtype):
    table, index, gradient = floats(33, 70, dtype=dtype), integers(0, 30, 4, 500), floats(4, 500, 70, dtype=dtype)
    compiled(F.embedding, strict=True)[0](index, table).backward(gradient)
    exact = torch.zeros_like(table, dtype=torch.float64).index_add(0, index.flatten(), gradient.flatten(0, 1).double())
    assert relative_error(table.grad, exact) < 4 * torch.finfo(dtype).eps


def test_counters(floats):
    def function(x):
        rows, columns = (torch.arange(size, device=x.device) for size in x.shape)
        decided = [
            columns >= 0,
            columns + 2 < 2,
            columns > 1,
            (rows[:, None] >= 0) & (x[0] > 0),
            (rows < 0) & (x[0] > 0),
        ]
        selected = (
            x[rows[:, None, None], columns],
            x[rows, columns[:, None]],
            x[rows, columns],
            x[rows[:, None], columns + -1],
        )
        return [each * 1 for each in (*decided, *selected)]

    assert_like_eager(function, floats(4, 4))


def test_reductions(floats):
    def function(x):
        return [
            *(x.sum(), x.sum((0, 2), True), x.mean(), x.mean(-1), x.amax(1), x.amin((0, 1)), x.max(), x.min()),
            *(*x.max(1), *x.min(-1, True), x.argmax(), x.argmin(0), x.var(1), x.std(), *torch.var_mean(x, (0, 2))),
            *(x.logsumexp(1), x.cumsum(2), x.norm(dim=1), F.normalize(x), x.softmax(1), x.log_softmax(-1)),
            *((x > 0).sum(1), (x > 1).any(), (x > -1).all(1), x.detach().prod(1), x.detach().cumprod(0)),
        ]

    assert_like_eager(function, floats(3, 4, 5), rtol=1e-4, atol=1e-4)


def test_losses(floats, integers):
    def function(x, target, weight, y):
        binary = F.binary_cross_entropy_with_logits(x, y.sigmoid())
        options = (
            {},
            {"reduction": "sum", "ignore_index": 2},
            {"reduction": "none", "weight": weight, "ignore_index": 1},
        )
        entropies = [F.cross_entropy(x, target, **each) for each in options]
        images = F.cross_entropy(x.t().reshape(1, 5, 2, 4).contiguous(), target.view(1, 2, 4))
        return *entropies, images, binary, F.mse_loss(x, y), F.l1_loss(x, y), F.smooth_l1_loss(x, y), F.huber_loss(x, y)

    assert_like_eager(function, floats(8, 5), integers(0, 5, 8), floats(5).detach().abs(), floats(8, 5))


def test_norms(floats):
    def function(x, w, b, mean, variance):
        return [
            *(F.layer_norm(x, (4,), w, b), F.layer_norm(x, (3, 4)), F.rms_norm(x, (4,), w), F.group_norm(x, 2, w, b)),
            *(F.batch_norm(x, mean, variance, w, b), F.batch_norm(x, None, None, w, b, True), F.instance_norm(x)),
        ]

    statistics = floats(4).detach(), floats(4).detach().abs() + 0.5
    assert_like_eager(function, floats(2, 4, 3, 4), floats(4), floats(4), *statistics, rtol=1e-4, atol=1e-4)


def test_products(floats):
    def function(x, w, b):
        return [
            *(F.linear(x, w, b), F.linear(x, w), x @ x.mT, x[0] @ w[0], b @ b, torch.einsum("bij,kj->bki", x, w)),
            *(torch.addmm(b, x[0], w.t(), beta=2, alpha=0.5), torch.baddbmm(x[..., :3], x, x.mT, beta=0)),
            torch.addmm(x.view(6, 8)[:, :5], x.view(6, 8), w.t()),
        ]

    assert_like_eager(function, floats(2, 3, 8), floats(5, 8), floats(5), rtol=1e-4, atol=1e-4)


def test_convolutions(floats):
    def function(x, w, b):
        return [
            *(
                F.conv2d(x, w, b, 2, 1),
                F.conv2d(x, w[:, :2], None, 1, (2, 0), 2, 2),
                F.conv1d(x[0], w[..., 0, :].repeat(1, 2, 1)[:, :7]),
            ),
            *(F.conv_transpose2d(x, w, b, 2, 1, 1), F.conv3d(x[:, :, None], w[:, :, None], padding="same")),
        ]

    assert_like_eager(function, floats(2, 4, 7, 6), floats(4, 4, 3, 3), floats(4), rtol=1e-4, atol=2e-4)


def test_pools_and_resizing(floats):
    def function(x):
        fixed = x.detach()
        return [
            *(F.max_pool2d(x, 3, 2, 1), *F.max_pool2d(x[0], 2, ceil_mode=True, return_indices=True)),
            *(
                F.adaptive_avg_pool2d(x.to(memory_format=torch.channels_last), 1),
                F.interpolate(x, scale_factor=2),
                F.interpolate(x, (5, 9), mode="bilinear"),
            ),
            *(
                F.avg_pool2d(fixed, 3, 2, 1, True, False),
                F.avg_pool2d(x[0], 2, divisor_override=3),
                F.avg_pool2d(x, 3, 2, 1),
            ),
            *(
                F.adaptive_avg_pool2d(fixed, (7, 2)),
                F.adaptive_avg_pool2d(fixed, (3, 4)),
                F.max_pool1d(fixed[0], 2),
                F.pixel_shuffle(x, 2),
            ),
        ]

    assert_like_eager(function, floats(2, 4, 7, 6), rtol=1e-4, atol=1e-4)


def attentions(q, k, v, bias, mask):
    attend = F.scaled_dot_product_attention
    return [
        *(attend(q, k, v), attend(q, k, v, is_causal=True, scale=0.3), attend(q, k, v, bias)),
        *(attend(q, k, v, mask.expand(-1, 4, 24, -1)), attend(q, k[:, :2], v[:, :2], mask[0, 0], enable_gqa=True)),
    ]


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 1e-2)])
def test_attention(floats, integers, dtype, tolerance):
    inputs = [floats(2, length, 4, 32, dtype=dtype).transpose(1, 2) for length in (24, 40, 40)]
    inputs += [floats(4, 24, 40, dtype=dtype), integers(0, 3, 2, 1, 1, 40) > 0]
    actual = results_and_gradients(compiled(attentions, strict=True)[0], inputs)
    exact = results_and_gradients(attentions, [x.double() if x.is_floating_point() else x for x in inputs])
    for got, want in zip((*actual[0], *actual[1]), (*exact[0], *exact[1]), strict=True):
        assert got.dtype == dtype
        assert relative_error(got, want) < tolerance


def test_attention_gives_zeros_for_a_row_with_no_key(floats, device):
    q = floats(1, 2, 16, 16, dtype=torch.bfloat16).detach()
    mask = torch.ones(16, 16, dtype=torch.bool, device=device).tril(-1)
    y = compiled(F.scaled_dot_product_attention, strict=True)[0](q, q, q, mask)
    assert (y[:, :, 0] == 0).all()
    torch.testing.assert_close(y[:, :, 1], q[:, :, 0])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_attention_drops_the_same_weights_in_both_passes(floats, device, dtype):
    q, k = (floats(2, 2, 32, 32, dtype=dtype) for _ in range(2))
    v = torch.eye(32, device=device, dtype=dtype).repeat(2, 2, 1, 1).requires_grad_()
    weights = compiled(lambda: F.scaled_dot_product_attention(q, k, v, dropout_p=0.25), strict=True)[0]()
    weights.backward(v.detach())
    assert (weights == 0).float().mean().item() == pytest.approx(0.25, abs=0.06)
    assert torch.equal(v.grad.mT == 0, weights == 0)


@pytest.mark.parametrize("kernel", [SDPBackend.MATH, None])
def test_attention_inside_a_module_of_pytorch(floats, device, kernel):
    layer = torch.nn.MultiheadAttention(32, 2, device=device).requires_grad_(False)
    x, memory = floats(6, 2, 32).detach(), floats(8, 2, 32).detach()
    with sdpa_kernel(kernel or [SDPBackend.MATH, SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION]):
        assert_like_eager(lambda x: layer(x, memory, memory, need_weights=False)[0], x, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(("activation", "is_norm_first"), [("relu", False), ("gelu", True)])
def test_the_fused_inference_of_an_encoder_layer(floats, device, activation, is_norm_first):
    layer = torch.nn.TransformerEncoderLayer(32, 4, 48, 0.0, activation, batch_first=True, norm_first=is_norm_first)
    layer, x = layer.to(device), floats(2, 6, 32).detach()
    padding, causal = torch.arange(12, device=device).view(2, 6) > 9, x.new_ones(6, 6).triu(1).bool()

    def function(x):
        attended = layer.self_attn(x, x, x, padding, need_weights=False)[0]
        return attended, layer(x), layer(x, src_key_padding_mask=padding), layer(x, causal)

    expected = function(x)  # in training, the layer is spelt out
    layer.eval()
    with torch.no_grad():
        torch.testing.assert_close(compiled(function, strict=True)[0](x), expected, rtol=1e-4, atol=1e-5)


def test_random_numbers_have_their_distributions(floats):
    def function(x):
        whole = torch.randint(3, 13, x.shape, device=x.device)
        return F.dropout(x, 0.25), torch.rand_like(x), torch.rand_like(x), torch.randn_like(x), whole

    x = floats(200, 100)
    dropped, uniform, other, normal, whole = compiled(function, strict=True)[0](x)
    dropped.sum().backward()
    torch.testing.assert_close(dropped, x * x.grad)
    assert set(x.grad.unique().tolist()) == {0, torch.tensor(1 / 0.75).item()}
    assert whole.unique().tolist() == list(range(3, 13))
    moments = [x.grad.mean(), uniform.mean(), uniform.std(), (uniform * other).mean(), normal.mean(), normal.std()]
    assert [each.item() for each in moments] == pytest.approx([1, 0.5, math.sqrt(1 / 12), 0.25, 0, 1], abs=0.02)


def test_python_numbers_are_converted_as_eager_converts_them(integers):
    def function(i, index):
        word, byte, signed, mask = i.int(), i.to(torch.uint8), i.to(torch.int8), i > 0
        return [
            *(word & 0xFFFFFFFF, word * 2654435761, (signed & 0xF0) >> 4, byte ^ -1, byte | ~1, i * 0x9E3779B97F4A7C15),
            *(torch.full_like(byte, -1) + 0, byte.masked_fill(mask, -1), torch.where(mask, byte, -1)),
            *(word.masked_fill(mask, 2.7), word.scatter(0, index, 2.7), F.pad(word, (1, 1), value=2.7)),
            *(F.pad(mask, (1, 1), value=0.3), byte.index_add(0, index, byte[:3] | 128), mask + True, mask * 3),
            torch.arange(250, 260, dtype=torch.uint8, device=i.device) + 0,
        ]

    assert_like_eager(function, integers(-128, 128, 12), integers(0, 1, 3))


@pytest.mark.parametrize("mode", ["replicate", "reflect"])
def test_padding_may_cut_one_end_and_extend_the_other(floats, mode):
    assert_like_eager(lambda x: [F.pad(x, (-3, 4), mode), F.pad(x, (0, -2), mode)], floats(2, 6).detach())


def test_equal_random_calls_stay_apart_in_training(floats):
    def function(x):
        return x * (torch.empty_like(x).uniform_() - torch.empty_like(x).uniform_())

    x = floats(200, 100)
    compiled(function)[0](x).sum().backward()
    assert x.grad.std().item() == pytest.approx(math.sqrt(1 / 6), abs=0.02)
