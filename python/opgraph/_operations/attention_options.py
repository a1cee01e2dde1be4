"""The options that the forms of attention share, and the rules for combining them."""

from __future__ import annotations

from typing import Any

from .._compiled_module import diagonal_alignment, tensor
from .base import expect

TOP_LEFT = diagonal_alignment.TOP_LEFT
Dropout = tuple[Any, ...]


class AttentionOptions:
    """Collects the keywords of one call to `Nodes._add`."""

    def __init__(self, operation: str, attn_scale: float | tensor | None) -> None:
        self.operation = operation
        self.inputs: dict[str, tensor | None] = {}
        self.outputs: dict[str, tensor | None] = {}
        self.keywords: dict[str, Any] = {"inputs": self.inputs, "outputs": self.outputs}
        if isinstance(attn_scale, tensor):
            self.inputs["Attn_scale"] = attn_scale
        elif attn_scale is not None:
            self._require(hasattr(attn_scale, "__float__"), "attn_scale must be a float or a tensor")
            self.keywords["attn_scale"] = float(attn_scale)

    def set_stats(self, is_inference: bool | None, generate_stats: bool | None) -> None:
        given = [flag for flag in (is_inference, generate_stats) if flag is not None]
        self._require(len(given) == 1, "give exactly one of is_inference and generate_stats")
        self._require(isinstance(given[0], bool), f"is_inference and generate_stats take a bool, not {given[0]!r}")
        self.keywords["generate_stats"] = generate_stats if is_inference is None else not is_inference

    def set_padding(self, use_padding_mask: bool, seq_len_q: tensor | None, seq_len_kv: tensor | None) -> None:
        self.keywords["padding_mask"] = use_padding_mask
        self.inputs.update(SEQ_LEN_Q=seq_len_q, SEQ_LEN_KV=seq_len_kv)

    def set_paging(self, k_table: tensor | None, v_table: tensor | None, max_seq_len_kv: int | None) -> None:
        self.inputs.update(Page_table_K=k_table, Page_table_V=v_table)
        self.keywords["paged_attention_max_seq_len_kv"] = max_seq_len_kv

    def set_band(
        self,
        is_causal: bool,
        is_bottom_right: bool,
        alignment: diagonal_alignment,
        left_bound: int | None,
        right_bound: int | None,
        window: int | None = None,
        *,
        is_strict: bool = True,
    ) -> None:
        """Unless `is_strict`, clashes are settled: bottom-right wins over top-left, and bounds win over the rest."""
        has_flag = is_causal or is_bottom_right
        for bound in (left_bound, right_bound, window):
            self._require(bound is None or hasattr(bound, "__index__"), f"a bound must be an int, not {bound!r}")
        if is_strict:
            self._require(
                not (is_causal and is_bottom_right), "give a top-left or a bottom-right causal mask, not both"
            )
            self._require(right_bound is None or not has_flag, "give a causal mask or a right bound, not both")
            self._require(left_bound is None or window is None, "give a sliding window or a left bound, not both")
        expect(diagonal_alignment, alignment, f"{self.operation}: diagonal_alignment")
        if has_flag:
            alignment = diagonal_alignment.BOTTOM_RIGHT if is_bottom_right else TOP_LEFT
            right_bound = right_bound or 0
        self.keywords.update(
            diagonal_alignment=alignment,
            diagonal_band_left_bound=window if left_bound is None else left_bound,
            diagonal_band_right_bound=right_bound,
        )

    def set_dropout(self, dropout: Dropout | None, rng_dump: tensor | None = None) -> None:
        if dropout is None:
            return
        mask_ports = ["Dropout_mask", "Dropout_scale"]
        if self.operation.endswith("backward"):
            mask_ports.append("Dropout_scale_inv")
        rule = f"dropout must be a tuple (probability, seed, offset) or ({', '.join(mask_ports).lower()})"
        self._require(isinstance(dropout, (tuple, list)) and len(dropout) > 0, rule)
        is_generated = isinstance(dropout[0], (int, float))
        ports, tensors = (["Seed", "Offset"], dropout[1:]) if is_generated else (mask_ports, dropout)
        self._require(len(tensors) == len(ports) and all(isinstance(each, tensor) for each in tensors), rule)
        self.inputs.update(zip(ports, tensors, strict=True))
        if is_generated:
            self.keywords["dropout_probability"] = float(dropout[0])
            self.outputs["RNG_DUMP"] = rng_dump

    def _require(self, condition: bool, rule: str) -> None:
        if not condition:
            raise RuntimeError(f"{self.operation}: {rule}")
