"""The C header of a deployed model. Of the user's text it holds only identifiers that `identifier` has made."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Mapping

from .._compiled_module import tensor
from .elements import element_of

MARK = b"/* Written by opgraph.deploy"
_LONGEST_NAME = 48


def check_model_name(name: str) -> None:
    """The name begins the files' names and the header's own."""
    if not re.fullmatch(r"[A-Za-z]\w{0,63}", name, re.ASCII) or name.lower().startswith("opgraph"):
        raise ValueError(
            f"the name {name!r} must be a letter and then up to 63 letters, digits or underscores, "
            'and not begin with "opgraph"'
        )


def identifier(role: str, name: str) -> str:
    """The role in front keeps it from being a keyword or a standard macro. It is lower case: the macros are upper."""
    words = re.findall(r"[a-z0-9]+", name.lower()[:_LONGEST_NAME])
    return "_".join([role, *words] if words else [role, "tensor"])


def make_header(name: str, inputs: Mapping[str, tensor], outputs: Mapping[str, tensor], unread: Collection[str]) -> str:
    """The keys are identifiers. The inputs that are `unread` are parameters of the function, but not of the plan."""
    sizes, parameters, buffers = [], ["opgraph_model* model"], []
    for key, argument in {**inputs, **outputs}.items():
        size, c_type, dims = f"{name}_{key}_SIZE".upper(), element_of(argument).in_c, argument.get_dim()
        sizes.append(f"#define {size} {math.prod(dims)} /* {argument.get_data_type().name} {dims} */")
        parameters.append(f"{'const ' if key in inputs else ''}{c_type}* {key}")
        if key not in unread:
            buffers.append(f'      {{"{key}", {key}, {size} * sizeof *{key}}},')
    opening = f"static inline int {name}_run("
    lines = [
        f"{MARK.decode()}, which replaces it the next time.",
        f' * Open the model with opgraph_open(folder, "{name}", device), and link with -lopgraph. */',
        f"#ifndef OPGRAPH_DEPLOYED_{name}_H",
        f"#define OPGRAPH_DEPLOYED_{name}_H",
        "",
        "#include <graph/c_api.h>",
        "#include <stdint.h>",
        "",
        "/* The number of elements in each array. They are row-major. */",
        *sizes,
        "",
        "/* Returns 0 once the outputs are written; otherwise opgraph_last_error() says why not. */",
        opening + f",\n{' ' * len(opening)}".join(parameters) + ") {",
        "  const opgraph_buffer buffers[] = {",
        *buffers,
        "  };",
        *[f"  (void){key};" for key in inputs if key in unread],
        "  return opgraph_run(model, buffers, sizeof buffers / sizeof *buffers);",
        "}",
        "",
        "#endif",
    ]
    return "\n".join(lines) + "\n"
