"""The standard `onnx.backend` interface. Pass this module wherever a back end is wanted."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TypeProto, defs, helper
from onnx.backend import base

from .._compiled_module import cuda_device_count
from .errors import UnsupportedModelError
from .model import Model, compile
from .reading import read_model
from .schemas import NEWEST_OPSET


class BackendRep(base.BackendRep):
    def __init__(self, model: Model) -> None:
        self.model = model
        self._outputs = base.namedtupledict("Outputs", model.outputs)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """The inputs come by name, in the model's order, or as one array. A position or a name finds an output."""
        results = self.model.run(_by_name(list(self.model.inputs), inputs))
        return self._outputs(*(results[name] for name in self.model.outputs))


class Backend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        kind, _, index = device.upper().partition(":")
        return kind == "CPU" or (kind == "CUDA" and int(index or 0) < cuda_device_count())

    @classmethod
    def is_compatible(cls, model: ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        """Whether the device is here, and the operators and types are supported."""
        try:
            read_model(model)
        except UnsupportedModelError:
            return False
        return cls.supports_device(device)

    @classmethod
    def prepare(cls, model: ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """`dims`, `inputs` and `allow_tf32` go to `compile`. Other keywords are meant for other back ends."""
        options = {name: kwargs[name] for name in ("dims", "inputs", "allow_tf32") if name in kwargs}
        return BackendRep(compile(model, "cpu" if device.upper().startswith("CPU") else device.lower(), **options))

    @classmethod
    def run_node(
        cls, node: NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        """Runs one node, in the opset `opset_version` or the newest."""
        arrays = {name: np.asarray(array) for name, array in _by_name([*filter(None, node.input)], inputs).items()}
        graph = helper.make_graph(
            [node],
            node.op_type,
            [
                helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
                for name, array in arrays.items()
            ],
            [helper.make_value_info(name, TypeProto()) for name in node.output if name],
        )
        opset = kwargs.get("opset_version", min(defs.onnx_opset_version(), NEWEST_OPSET))
        return cls.prepare(helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)]), device).run(arrays)


def _by_name(names: list[str], inputs: Any) -> Mapping[str, Any]:
    if isinstance(inputs, Mapping):
        return inputs
    arrays = inputs if isinstance(inputs, list | tuple) else [inputs]
    if len(arrays) != len(names):
        raise ValueError(f"the model has the inputs {names}, but {len(arrays)} were given")
    return dict(zip(names, arrays, strict=True))


supports_device = Backend.supports_device
is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
