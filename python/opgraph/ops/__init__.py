"""PyTorch operators, with autograd and `torch.compile`, on CUDA and CPU tensors."""

from .causal_conv1d import causal_conv1d

__all__ = ["causal_conv1d"]
