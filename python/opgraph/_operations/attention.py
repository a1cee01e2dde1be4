"""Attention, and the operations around it."""

from __future__ import annotations

from .._compiled_module import attention_implementation, data_type, diagonal_alignment, pointwise_mode, tensor
from .attention_options import TOP_LEFT, AttentionOptions, Dropout
from .base import NOT_SET, Nodes, ScoreModifier, Tensors, expect


class Attention(Nodes):
    def sdpa(
        self,
        q: tensor,
        k: tensor,
        v: tensor,
        is_inference: bool | None = None,
        attn_scale: float | tensor | None = None,
        bias: tensor | None = None,
        block_mask: tensor | None = None,
        use_alibi_mask: bool = False,
        use_padding_mask: bool = False,
        seq_len_q: tensor | None = None,
        seq_len_kv: tensor | None = None,
        use_causal_mask: bool = False,
        use_causal_mask_bottom_right: bool = False,
        sliding_window_length: int | None = None,
        diagonal_alignment: diagonal_alignment = TOP_LEFT,
        diagonal_band_left_bound: int | None = None,
        diagonal_band_right_bound: int | None = None,
        dropout: Dropout | None = None,
        rng_dump: tensor | None = None,
        paged_attention_k_table: tensor | None = None,
        paged_attention_v_table: tensor | None = None,
        paged_attention_max_seq_len_kv: int | None = None,
        compute_data_type: data_type = NOT_SET,
        name: str = "",
        score_mod: ScoreModifier | None = None,
        generate_stats: bool | None = None,
        implementation: attention_implementation = attention_implementation.AUTO,
        score_max: tensor | None = None,
        score_sum_exp: tensor | None = None,
        sink_token: tensor | None = None,
        unfuse_fma: bool = False,
        cu_seq_len_q: tensor | None = None,
        cu_seq_len_kv: tensor | None = None,
    ) -> Tensors:
        """[o, stats]: softmax(q k' * attn_scale) v, for q [B, Hq, Sq, D], k [B, Hk, Skv, D] and v [B, Hv, Skv, Dv].

        `attn_scale` is 1 by default. Give `generate_stats` or `is_inference`. The left bound counts the diagonal.
        `dropout` is (probability, seed, offset) or (mask, scale). `score_mod(graph, score)` adds pointwise nodes and
        returns the new score; it runs in `build_operation_graph`. `rng_dump`, `score_max` and `score_sum_exp` are
        outputs that the caller declares.
        """
        options = AttentionOptions("sdpa", attn_scale)
        options.set_stats(is_inference, generate_stats)
        options.set_padding(use_padding_mask, seq_len_q, seq_len_kv)
        options.set_band(
            use_causal_mask,
            use_causal_mask_bottom_right,
            diagonal_alignment,
            diagonal_band_left_bound,
            diagonal_band_right_bound,
            sliding_window_length,
        )
        options.set_dropout(dropout, rng_dump)
        options.set_paging(paged_attention_k_table, paged_attention_v_table, paged_attention_max_seq_len_kv)
        options.inputs.update(Bias=bias, Block_mask=block_mask, SINK_TOKEN=sink_token)
        options.inputs.update(CU_SEQ_LEN_Q=cu_seq_len_q, CU_SEQ_LEN_KV=cu_seq_len_kv)
        options.outputs.update(Max=score_max, Sum_exp=score_sum_exp)
        options.keywords.update(alibi_mask=use_alibi_mask, implementation=implementation, unfuse_fma=unfuse_fma)
        return self._add("sdpa", [q, k, v], compute_data_type, name, score_mod=score_mod, **options.keywords)

    def sdpa_backward(
        self,
        q: tensor,
        k: tensor,
        v: tensor,
        o: tensor,
        dO: tensor,
        stats: tensor,
        attn_scale: float | tensor | None = None,
        bias: tensor | None = None,
        dBias: tensor | None = None,
        use_alibi_mask: bool = False,
        use_padding_mask: bool = False,
        seq_len_q: tensor | None = None,
        seq_len_kv: tensor | None = None,
        max_total_seq_len_q: int | None = None,
        max_total_seq_len_kv: int | None = None,
        use_causal_mask: bool = False,
        use_causal_mask_bottom_right: bool = False,
        sliding_window_length: int | None = None,
        diagonal_alignment: diagonal_alignment = TOP_LEFT,
        diagonal_band_left_bound: int | None = None,
        diagonal_band_right_bound: int | None = None,
        dropout: Dropout | None = None,
        rng_dump: tensor | None = None,
        use_deterministic_algorithm: bool = False,
        compute_data_type: data_type = NOT_SET,
        name: str = "",
        score_mod: ScoreModifier | None = None,
        score_mod_bprop: ScoreModifier | None = None,
        sink_token: tensor | None = None,
        dSink_token: tensor | None = None,
    ) -> Tensors:
        """[dQ, dK, dV] of `sdpa`, which must have had the same options.

        `dropout` is (probability, seed, offset) or (mask, scale, 1 / scale). `score_mod_bprop(graph, gradient)` is the
        derivative of `score_mod`. `dBias`, `dSink_token` and `rng_dump` are outputs that the caller declares.
        """
        options = AttentionOptions("sdpa_backward", attn_scale)
        options.set_padding(use_padding_mask, seq_len_q, seq_len_kv)
        options.set_band(
            use_causal_mask,
            use_causal_mask_bottom_right,
            diagonal_alignment,
            diagonal_band_left_bound,
            diagonal_band_right_bound,
            sliding_window_length,
            is_strict=False,
        )
        options.set_dropout(dropout, rng_dump)
        options.inputs.update(Bias=bias, SINK_TOKEN=sink_token)
        options.outputs.update(dBias=dBias, DSINK_TOKEN=dSink_token)
        options.keywords.update(alibi_mask=use_alibi_mask, deterministic_algorithm=use_deterministic_algorithm)
        options.keywords.update(max_total_seq_len_q=max_total_seq_len_q, max_total_seq_len_kv=max_total_seq_len_kv)
        options.keywords.update(score_mod=score_mod, score_mod_bprop=score_mod_bprop)
        return self._add("sdpa_backward", [q, k, v, o, dO, stats], compute_data_type, name, **options.keywords)

    scaled_dot_product_flash_attention = sdpa
    scaled_dot_product_flash_attention_backward = sdpa_backward

    def diagonal_band_mask(
        self,
        input: tensor,
        fill: tensor,
        seq_len_q: tensor | None = None,
        seq_len_kv: tensor | None = None,
        left_bound: tensor | None = None,
        shift_right_bound: tensor | None = None,
        comparison_mode: pointwise_mode = pointwise_mode.CMP_GT,
        compute_data_type: data_type = NOT_SET,
        name: str = "",
    ) -> tensor:
        """The input on one side of a diagonal of its last two dims, and `fill` on the other."""
        operands = [input, fill, seq_len_q, seq_len_kv, left_bound, shift_right_bound]
        mode = expect(pointwise_mode, comparison_mode, "diagonal_band_mask: comparison_mode")
        return self._add_one("diagonal_band_mask", operands, compute_data_type, name, comparison_mode=mode)

    def rope(
        self,
        input: tensor,
        freqs: tensor,
        output_scale: float = 1.0,
        rope_dim: int = 0,
        compute_data_type: data_type = NOT_SET,
        name: str = "",
    ) -> tensor:
        """Rotate the last `rope_dim` features (0 for all), in halves, by the angles `freqs`; then scale them all."""
        return self._add_one(
            "rope", [input, freqs], compute_data_type, name, output_scale=output_scale, rope_dim=rope_dim
        )

    def rope_backward(
        self,
        dY: tensor,
        freqs: tensor,
        output_scale: float = 1.0,
        rope_dim: int = 0,
        compute_data_type: data_type = NOT_SET,
        name: str = "",
    ) -> tensor:
        """The gradient of `rope`."""
        return self._add_one(
            "rope_backward", [dY, freqs], compute_data_type, name, output_scale=output_scale, rope_dim=rope_dim
        )
