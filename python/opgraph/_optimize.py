"""`opgraph.optimize`, which imports PyTorch only when it is called."""

from __future__ import annotations

from typing import Any


def optimize(model: Any, *, dynamic: bool | None = None, fullgraph: bool = False, **options: Any) -> Any:
    """Compile a module in place and return it, so that its own methods, such as `generate`, run on opgraph too.

    A function is returned compiled. `dynamic` and `fullgraph` are those of `torch.compile`. The options are `freeze`,
    `cuda_graphs`, `tune`, `strict` and `report`.
    """
    import torch

    from .torch import backend
    from .torch._options import Options

    Options.of(None, options)  # to refuse a wrong one now rather than in the first call
    settings = {"backend": backend, "dynamic": dynamic, "fullgraph": fullgraph, "options": options}
    if isinstance(model, type):
        raise TypeError(f"optimize needs an instance of {model.__name__}, not the class")
    if not callable(model):
        raise TypeError(f"optimize needs a module or a function, not this {type(model).__name__}")
    if not isinstance(model, torch.nn.Module):
        return torch.compile(model, **settings)
    if getattr(getattr(model, "config", None), "is_encoder_decoder", False) and hasattr(model, "get_encoder"):
        model.get_encoder().compile(**settings)  # `generate` in transformers calls it apart from the model
    # Dynamo starts no trace in PyTorch's own code, so the likes of a Sequential need a frame around them.
    with torch._dynamo.config.patch(wrap_top_frame=type(model).forward.__module__.startswith("torch.")):
        model.compile(**settings)
    return model
