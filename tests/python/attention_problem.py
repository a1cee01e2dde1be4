"""Attention with any mix of options, stated twice: as graphs, and in PyTorch in float64."""

import itertools
import math
from dataclasses import dataclass

import torch

import opgraph
from helpers import assert_close, strides_of
from rig import Packing, Rig

BLOCK_SIZE = 128


@dataclass
class Options:
    batch_size: int = 1
    q_heads: int = 1
    k_heads: int = 1
    v_heads: int = 1
    q_rows: int = 4
    kv_rows: int = 4
    qk_cols: int = 8
    v_cols: int = 8
    dtype: torch.dtype = torch.float32
    is_scale_on_device: bool = False
    softcap: float | None = None
    bias_dims: list | None = None
    hidden: torch.Tensor | None = None  # makes the bias a mask: minus infinite here, and with no gradient
    has_alibi: bool = False
    q_lengths: list | None = None
    kv_lengths: list | None = None
    is_ragged: bool = False
    left_bound: int | None = None
    right_bound: int | None = None
    is_bottom_right: bool = False
    has_block_mask: bool = False
    has_sink: bool = False
    dropout: str | None = None  # "generated" or "given"
    page_size: int | None = None
    has_max_and_sum: bool = False
    has_backward: bool = False
    is_deterministic: bool = False

    @property
    def score_dims(self):
        return [self.batch_size, self.q_heads, self.q_rows, self.kv_rows]


def alibi_slopes(head_count):
    n = 2 ** math.floor(math.log2(head_count))
    powers = [-8 * (h + 1) / n if h < n else -4 * (2 * (h - n) + 1) / n for h in range(head_count)]
    return 2 ** torch.tensor(powers, dtype=torch.float64).view(1, -1, 1, 1)


def per_batch(lengths):
    return torch.tensor(lengths, dtype=torch.int32).view(-1, 1, 1, 1)


class Problem:
    """`layout` maps the dims of Q, K, V, O or a gradient to its strides."""

    DROPOUT_PROBABILITY = 0.25

    def __init__(self, options, layout=strides_of):
        self.options = o = options
        self.layout = layout
        self.scale = o.qk_cols**-0.5
        self.q_lengths = o.q_lengths or [o.q_rows] * o.batch_size
        self.kv_lengths = o.kv_lengths or [o.kv_rows] * o.batch_size
        self.is_query = torch.arange(o.q_rows).view(-1, 1) < per_batch(self.q_lengths)
        self.is_key = torch.arange(o.kv_rows).view(-1, 1) < per_batch(self.kv_lengths)

        self.q = self._random([o.batch_size, o.q_heads, o.q_rows, o.qk_cols])
        self.k = self._random([o.batch_size, o.k_heads, o.kv_rows, o.qk_cols])
        self.v = self._random([o.batch_size, o.v_heads, o.kv_rows, o.v_cols])
        self.do = self._random([o.batch_size, o.q_heads, o.q_rows, o.v_cols]).detach()
        self.bias = self._random(o.bias_dims) if o.bias_dims else None
        if o.hidden is not None:
            self.bias = self.bias.detach().masked_fill(o.hidden, -math.inf)
        self.sink = self._random([1, o.q_heads, 1, 1]) if o.has_sink else None
        self.keep = torch.rand(o.score_dims) >= self.DROPOUT_PROBABILITY if o.dropout == "given" else None
        block_dims = [*o.score_dims[:2], math.ceil(o.q_rows / BLOCK_SIZE), math.ceil(o.kv_rows / BLOCK_SIZE / 8)]
        self.block_mask = torch.randint(256, block_dims, dtype=torch.uint8) if o.has_block_mask else None

    def check(self, device):
        expected = self._check_forward(Rig(device))
        if self.options.has_backward:
            self._check_backward(Rig(device), expected)

    # In PyTorch.

    def _random(self, dims):
        return torch.randn(dims).to(self.options.dtype).double().requires_grad_()

    def _visible(self):
        o = self.options
        i, j = torch.arange(o.q_rows).view(-1, 1), torch.arange(o.kv_rows)
        diagonal = i + (per_batch(self.kv_lengths) - per_batch(self.q_lengths) if o.is_bottom_right else 0)
        visible = self.is_query & self.is_key.transpose(2, 3)
        if o.left_bound is not None:
            visible = visible & (j > diagonal - o.left_bound)
        if o.right_bound is not None:
            visible = visible & (j <= diagonal + o.right_bound)
        if o.has_block_mask:
            tile = j // BLOCK_SIZE
            visible = visible & ((self.block_mask[:, :, i // BLOCK_SIZE, tile // 8] >> (tile % 8)) % 2 == 1)
        return visible

    def _expected(self):
        o = self.options
        k, v = (x.repeat_interleave(o.q_heads // x.shape[1], dim=1) for x in (self.k, self.v))
        s = self.q @ k.transpose(2, 3) * self.scale
        if o.softcap:
            s = o.softcap * torch.tanh(s / o.softcap)
        if o.bias_dims:
            s = s + self.bias
        if o.has_alibi:
            s = s + alibi_slopes(o.q_heads) * (torch.arange(o.kv_rows) - torch.arange(o.q_rows).view(-1, 1))
        s = s.masked_fill(~self._visible(), -math.inf)
        if o.has_sink:
            s = torch.cat([s, self.sink.expand(*s.shape[:3], 1).masked_fill(~self.is_query, -math.inf)], dim=3)
        largest = s.detach().amax(dim=3, keepdim=True)
        exponentials = torch.exp(s - largest.nan_to_num(neginf=0))
        total = exponentials.sum(dim=3, keepdim=True)  # at least 1, or 0 in a row that sees nothing
        p = exponentials[..., : o.kv_rows] / total.clamp_min(0.5)
        if o.dropout:
            p = p * self.keep / (1 - self.DROPOUT_PROBABILITY)
        rows = {"stats": (largest + total.log()).detach(), "max": largest, "sum_exp": total.detach()}
        return {"o": p @ v, "log_total": total.clamp_min(0.5).log(), **rows}

    # As graphs.

    def _placement(self, dims, lengths):
        if not self.options.is_ragged:
            return {"strides": self.layout(dims)}
        offsets = [rows * dims[1] * dims[3] for rows in itertools.accumulate(lengths, initial=0)]
        return {"strides": strides_of(dims, [0, 2, 1, 3]), "packing": Packing(offsets, lengths)}

    def _query_input(self, rig, values):
        values = values.detach().masked_fill(~self.is_query, math.nan).to(self.options.dtype)
        return rig.input(values, **self._placement(values.shape, self.q_lengths))

    def _key_input(self, rig, values):
        values = values.detach().masked_fill(~self.is_key, math.nan).to(self.options.dtype)
        return rig.input(values, **self._placement(values.shape, self.kv_lengths))

    def _paged_input(self, rig, values):
        """A container whose pages are shuffled, and its table."""
        batch_size, heads, rows, cols = values.shape
        page_size = self.options.page_size
        values = values.detach().masked_fill(~self.is_key, math.nan)
        values = torch.nn.functional.pad(values, (0, 0, 0, -rows % page_size), value=math.nan)
        pages = values.unflatten(2, (-1, page_size)).transpose(1, 2).reshape(-1, heads, page_size, cols)
        table = torch.randperm(len(pages))
        container = pages[table.argsort()].to(self.options.dtype)
        return rig.input(container, self.layout(container.shape)), rig.input(table.int().view(batch_size, 1, -1, 1))

    def _keywords(self, rig, is_backward):
        o = self.options

        def scalar(value, dtype=torch.float32):
            return rig.input(torch.full((1, 1, 1, 1), value, dtype=dtype))

        alignment = opgraph.diagonal_alignment
        keywords = {
            "attn_scale": scalar(self.scale) if o.is_scale_on_device else self.scale,
            "use_alibi_mask": o.has_alibi,
            "diagonal_alignment": alignment.BOTTOM_RIGHT if o.is_bottom_right else alignment.TOP_LEFT,
            "diagonal_band_left_bound": o.left_bound,
            "diagonal_band_right_bound": o.right_bound,
        }
        if o.softcap:
            keywords |= self._softcap_keywords(scalar(o.softcap), is_backward)
        if o.bias_dims:
            keywords["bias"] = rig.input(self.bias.detach().to(o.dtype))
        if o.q_lengths:
            keywords["use_padding_mask"] = True
            keywords["seq_len_q"] = rig.input(per_batch(o.q_lengths))
            keywords["seq_len_kv"] = rig.input(per_batch(o.kv_lengths))
        if o.has_block_mask:
            keywords["block_mask"] = rig.input(self.block_mask)
        if o.has_sink:
            keywords["sink_token"] = rig.input(self.sink.detach().float())
        if o.dropout == "generated":
            keywords["dropout"] = (self.DROPOUT_PROBABILITY, scalar(1234, torch.int64), scalar(8, torch.int64))
        if o.dropout == "given":
            kept = 1 - self.DROPOUT_PROBABILITY
            scales = [scalar(1 / kept), scalar(kept)] if is_backward else [scalar(1 / kept)]
            keywords["dropout"] = (rig.input(self.keep.to(o.dtype)), *scales)
        return keywords

    @staticmethod
    def _softcap_keywords(cap, is_backward):
        arguments = []

        def forward(graph, score):
            arguments.append(graph.div(score, cap))
            return graph.mul(graph.tanh(arguments[-1]), cap)

        def backward(graph, gradient):
            return graph.tanh_backward(gradient, arguments[-1])

        return {"score_mod": forward, "score_mod_bprop": backward} if is_backward else {"score_mod": forward}

    def _check_forward(self, rig):
        o = self.options
        keywords = self._keywords(rig, is_backward=False)
        if o.page_size:
            k, keywords["paged_attention_k_table"] = self._paged_input(rig, self.k)
            v, keywords["paged_attention_v_table"] = self._paged_input(rig, self.v)
            keywords["paged_attention_max_seq_len_kv"] = o.kv_rows
        else:
            k, v = self._key_input(rig, self.k), self._key_input(rig, self.v)
        row_dims = [*o.score_dims[:3], 1]
        outputs = {}
        if o.has_max_and_sum:
            outputs["max"] = keywords["score_max"] = rig.output(None, row_dims)
            outputs["sum_exp"] = keywords["score_sum_exp"] = rig.output(None, row_dims)
        if o.dropout == "generated":
            keywords["rng_dump"] = rig.output(None, o.score_dims)
        out, stats = rig.graph.sdpa(self._query_input(rig, self.q), k, v, generate_stats=o.has_backward, **keywords)
        rig.output(out, self.do.shape, o.dtype, **self._placement(self.do.shape, self.q_lengths))
        if stats:
            outputs["stats"] = rig.output(stats, row_dims)

        results = rig.run()
        print(rig.graph.explain())
        if o.dropout == "generated":
            self.keep = results[keywords["rng_dump"]] == 1
            self._check_dropout_rate()
        expected = self._expected()
        assert_close(results[out], expected["o"].detach(), slack=2, floor=0.5, name="o")
        for name, tensor in outputs.items():
            is_compared = (self.is_query | (name == "stats" and not o.is_ragged)).expand(row_dims)
            actual = results[tensor][is_compared]
            assert_close(actual, expected[name][is_compared], slack=10, floor=1, name=name)
        return expected

    def _check_dropout_rate(self):
        kept = self.keep[self._visible().expand_as(self.keep)]
        p = self.DROPOUT_PROBABILITY
        assert abs(kept.sum() - (1 - p) * len(kept)) <= 6 * math.sqrt(p * (1 - p) * len(kept))

    def _check_backward(self, rig, forward):
        o = self.options
        keywords = self._keywords(rig, is_backward=True)
        leaves = {}
        if o.bias_dims and o.hidden is None:
            keywords["dBias"] = rig.output(None, o.bias_dims, o.dtype)
            leaves["dbias"] = keywords["dBias"], self.bias
        if o.has_sink:
            keywords["dSink_token"] = rig.output(None, self.sink.shape)
            leaves["dsink"] = keywords["dSink_token"], self.sink
        gradients = rig.graph.sdpa_backward(
            self._query_input(rig, self.q),
            self._key_input(rig, self.k),
            self._key_input(rig, self.v),
            self._query_input(rig, forward["o"]),
            self._query_input(rig, self.do),
            rig.input(forward["stats"].float()),
            use_deterministic_algorithm=o.is_deterministic,
            **keywords,
        )
        for name, tensor, leaf in zip(("dq", "dk", "dv"), gradients, (self.q, self.k, self.v), strict=True):
            placement = self._placement(leaf.shape, self.q_lengths if name == "dq" else self.kv_lengths)
            leaves[name] = rig.output(tensor, leaf.shape, o.dtype, **placement), leaf

        results = rig.run()
        print(rig.graph.explain())
        # The graph takes each row's sum(dO * O) from the rounded O. Through `log_total`, so does PyTorch.
        rounding = forward["o"].detach().to(o.dtype) - forward["o"].detach()
        torch.autograd.backward([forward["o"], forward["log_total"]], [self.do, -(self.do * rounding).sum(3, True)])
        for name, (tensor, leaf) in leaves.items():
            assert_close(results[tensor], leaf.grad, slack=3, floor=0.5, dtype=o.dtype, name=name)
        if o.is_deterministic:
            again = rig.run()
            assert all(torch.equal(again[tensor], results[tensor]) for tensor in results)
