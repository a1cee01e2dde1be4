"""Attention on 8-bit floats. A descale turns stored values into real ones, and a scale does the reverse."""

from __future__ import annotations

from .._compiled_module import attention_implementation, data_type, diagonal_alignment, tensor
from .attention_options import TOP_LEFT, AttentionOptions, Dropout
from .base import NOT_SET, Nodes, ScoreModifier, Tensors


class Fp8Attention(Nodes):
    def sdpa_fp8(
        self,
        q: tensor,
        k: tensor,
        v: tensor,
        descale_q: tensor,
        descale_k: tensor,
        descale_v: tensor,
        descale_s: tensor,
        scale_s: tensor,
        scale_o: tensor,
        is_inference: bool | None = None,
        attn_scale: float | tensor | None = None,
        bias: tensor | None = None,
        use_alibi_mask: bool = False,
        use_padding_mask: bool = False,
        seq_len_q: tensor | None = None,
        seq_len_kv: tensor | None = None,
        use_causal_mask: bool = False,
        use_causal_mask_bottom_right: bool = False,
        sliding_window: int | None = None,
        diagonal_alignment: diagonal_alignment = TOP_LEFT,
        left_bound: int | None = None,
        right_bound: int | None = None,
        dropout: Dropout | None = None,
        rng_dump: tensor | None = None,
        paged_attention_k_table: tensor | None = None,
        paged_attention_v_table: tensor | None = None,
        paged_attention_max_seq_len_kv: int | None = None,
        compute_data_type: data_type = NOT_SET,
        name: str = "",
        fn: ScoreModifier | None = None,
        generate_stats: bool | None = None,
        score_max: tensor | None = None,
        score_sum_exp: tensor | None = None,
        sink_token: tensor | None = None,
        unfuse_fma: bool = False,
        implementation: attention_implementation = attention_implementation.AUTO,
        cu_seq_len_q: tensor | None = None,
        cu_seq_len_kv: tensor | None = None,
    ) -> Tensors:
        """[o, stats, amax_s, amax_o]: `sdpa` with one scale for each tensor. `fn` is the score modifier."""
        options = AttentionOptions("sdpa_fp8", attn_scale)
        options.set_stats(is_inference, generate_stats)
        options.set_padding(use_padding_mask, seq_len_q, seq_len_kv)
        options.set_band(
            use_causal_mask, use_causal_mask_bottom_right, diagonal_alignment, left_bound, right_bound, sliding_window
        )
        options.set_dropout(dropout, rng_dump)
        options.set_paging(paged_attention_k_table, paged_attention_v_table, paged_attention_max_seq_len_kv)
        options.inputs.update(Bias=bias, SINK_TOKEN=sink_token, CU_SEQ_LEN_Q=cu_seq_len_q, CU_SEQ_LEN_KV=cu_seq_len_kv)
        options.outputs.update(Max=score_max, Sum_exp=score_sum_exp)
        options.keywords.update(alibi_mask=use_alibi_mask, implementation=implementation, unfuse_fma=unfuse_fma)
        operands = [q, k, v, descale_q, descale_k, descale_v, descale_s, scale_s, scale_o]
        return self._add("sdpa_fp8", operands, compute_data_type, name, score_mod=fn, **options.keywords)

    def sdpa_fp8_backward(
        self,
        q: tensor,
        k: tensor,
        v: tensor,
        o: tensor,
        dO: tensor,
        stats: tensor,
        descale_q: tensor,
        descale_k: tensor,
        descale_v: tensor,
        descale_o: tensor,
        descale_dO: tensor,
        descale_s: tensor,
        descale_dP: tensor,
        scale_s: tensor,
        scale_dQ: tensor,
        scale_dK: tensor,
        scale_dV: tensor,
        scale_dP: tensor,
        attn_scale: float | tensor | None = None,
        use_padding_mask: bool = False,
        seq_len_q: tensor | None = None,
        seq_len_kv: tensor | None = None,
        use_causal_mask: bool = False,
        use_causal_mask_bottom_right: bool = False,
        diagonal_alignment: diagonal_alignment = TOP_LEFT,
        left_bound: int | None = None,
        right_bound: int | None = None,
        use_deterministic_algorithm: bool = False,
        dropout: Dropout | None = None,
        compute_data_type: data_type = NOT_SET,
        name: str = "",
        sink_token: tensor | None = None,
        dSink_token: tensor | None = None,
    ) -> Tensors:
        """[dQ, dK, dV, amax_dQ, amax_dK, amax_dV, amax_dP] of `sdpa_fp8`."""
        options = AttentionOptions("sdpa_fp8_backward", attn_scale)
        options.set_padding(use_padding_mask, seq_len_q, seq_len_kv)
        options.set_band(use_causal_mask, use_causal_mask_bottom_right, diagonal_alignment, left_bound, right_bound)
        options.set_dropout(dropout)
        options.inputs.update(SINK_TOKEN=sink_token)
        options.outputs.update(DSINK_TOKEN=dSink_token)
        options.keywords.update(deterministic_algorithm=use_deterministic_algorithm)
        descales = [descale_q, descale_k, descale_v, descale_o, descale_dO, descale_s, descale_dP]
        operands = [q, k, v, o, dO, stats, *descales, scale_s, scale_dQ, scale_dK, scale_dV, scale_dP]
        return self._add("sdpa_fp8_backward", operands, compute_data_type, name, **options.keywords)

    def sdpa_mxfp8(
        self,
        q: tensor,
        k: tensor,
        v: tensor,
        descale_q: tensor,
        descale_k: tensor,
        descale_v: tensor,
        attn_scale: float | tensor | None = None,
        use_causal_mask: bool = False,
        use_causal_mask_bottom_right: bool = False,
        diagonal_alignment: diagonal_alignment = TOP_LEFT,
        diagonal_band_left_bound: int | None = None,
        diagonal_band_right_bound: int | None = None,
        compute_data_type: data_type = NOT_SET,
        name: str = "",
        generate_stats: bool | None = None,
        sink_token: tensor | None = None,
        unfuse_fma: bool = False,
        implementation: attention_implementation = attention_implementation.AUTO,
        use_padding_mask: bool = False,
        seq_len_q: tensor | None = None,
        seq_len_kv: tensor | None = None,
    ) -> Tensors:
        """[o, stats, amax_o]: `sdpa` with one scale for each block of 32. `generate_stats` is required."""
        if generate_stats is None:
            raise TypeError("sdpa_mxfp8: generate_stats is required")
        options = AttentionOptions("sdpa_mxfp8", attn_scale)
        options.set_stats(None, generate_stats)
        options.set_padding(use_padding_mask, seq_len_q, seq_len_kv)
        options.set_band(
            use_causal_mask,
            use_causal_mask_bottom_right,
            diagonal_alignment,
            diagonal_band_left_bound,
            diagonal_band_right_bound,
        )
        options.inputs.update(SINK_TOKEN=sink_token)
        options.keywords.update(implementation=implementation, unfuse_fma=unfuse_fma)
        operands = [q, k, v, descale_q, descale_k, descale_v]
        return self._add("sdpa_mxfp8", operands, compute_data_type, name, **options.keywords)

    def sdpa_mxfp8_backward(
        self,
        q: tensor,
        q_T: tensor,
        k: tensor,
        k_T: tensor,
        v: tensor,
        o_f16: tensor,
        dO_f16: tensor,
        dO: tensor,
        dO_T: tensor,
        stats: tensor,
        descale_q: tensor,
        descale_q_T: tensor,
        descale_k: tensor,
        descale_k_T: tensor,
        descale_v: tensor,
        descale_dO: tensor,
        descale_dO_T: tensor,
        attn_scale: float | tensor | None = None,
        use_padding_mask: bool = False,
        seq_len_q: tensor | None = None,
        seq_len_kv: tensor | None = None,
        use_causal_mask: bool = False,
        use_causal_mask_bottom_right: bool = False,
        diagonal_alignment: diagonal_alignment = TOP_LEFT,
        left_bound: int | None = None,
        right_bound: int | None = None,
        use_deterministic_algorithm: bool = False,
        dropout: Dropout | None = None,
        compute_data_type: data_type = NOT_SET,
        name: str = "",
        sink_token: tensor | None = None,
        dSink_token: tensor | None = None,
    ) -> Tensors:
        """[dQ, dK, dV, amax_dQ, amax_dK, amax_dV] of `sdpa_mxfp8`. A `_T` operand has its blocks along the sequence."""
        options = AttentionOptions("sdpa_mxfp8_backward", attn_scale)
        options.set_padding(use_padding_mask, seq_len_q, seq_len_kv)
        options.set_band(use_causal_mask, use_causal_mask_bottom_right, diagonal_alignment, left_bound, right_bound)
        options.set_dropout(dropout)
        options.inputs.update(SINK_TOKEN=sink_token)
        options.outputs.update(DSINK_TOKEN=dSink_token)
        options.keywords.update(deterministic_algorithm=use_deterministic_algorithm)
        descales = [descale_q, descale_q_T, descale_k, descale_k_T, descale_v, descale_dO, descale_dO_T]
        operands = [q, q_T, k, k_T, v, o_f16, dO_f16, dO, dO_T, stats, *descales]
        return self._add("sdpa_mxfp8_backward", operands, compute_data_type, name, **options.keywords)
