"""More PyTorch operators, on CUDA and CPU tensors."""

from .moe_grouped_matmul import moe_grouped_matmul
from .sdpa import scaled_dot_product_attention

__all__ = ["moe_grouped_matmul", "scaled_dot_product_attention"]
