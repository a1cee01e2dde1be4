"""The methods of `pygraph` that add a node. docs/operations.md gives the math of each."""

from .activations import Activations
from .attention import Attention
from .attention_fp8 import Fp8Attention
from .collectives import Collectives
from .layout import Layout
from .norms import Norms
from .products import Products
from .reductions import Reductions
from .sampling import Sampling


class Operations(Activations, Reductions, Products, Layout, Sampling, Norms, Attention, Fp8Attention, Collectives):
    """Every operation. A result is virtual and has no type, dims or strides until the caller or `validate` gives them.

    Several results come as a list, with None for those that were not asked for.
    """
