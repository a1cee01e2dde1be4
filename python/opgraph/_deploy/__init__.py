"""`deploy`: a model as files that a C program runs."""

from .flags import c_flags

__all__ = ["c_flags"]
