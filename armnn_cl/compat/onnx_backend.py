"""ONNX's backend interface (`onnx.backend.base`), with which the standard's own tests run."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend.base import Backend, BackendRep, namedtupledict

from armnn_cl.api import Executor
from armnn_cl.errors import DeviceError, InputError

__all__ = ["is_compatible", "prepare", "run_model", "run_node", "supports_device"]


class _Prepared(BackendRep):
    def __init__(self, executor: Executor) -> None:
        self.executor = executor

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Run on a list of arrays in the model's order, a dict, or one array."""
        names = list(self.executor.inputs)
        if isinstance(inputs, Sequence):
            if len(inputs) != len(names):
                raise InputError(f"{len(inputs)} arrays are given, but the model's inputs are {names}")
            inputs = dict(zip(names, inputs, strict=True))
        outputs = self.executor.run(inputs)
        return namedtupledict("Outputs", list(outputs))(*outputs.values())


class _Backend(Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        """The interface knows only "CPU" and "CUDA", and means by them where the arrays lie."""
        return device.partition(":")[0] == "CPU"

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """Load a model. The keywords are `Executor`'s; the tolerances that ONNX's test runner passes are dropped."""
        if not cls.supports_device(device):
            raise DeviceError(f"the device is {device!r}; must be 'CPU', whichever OpenCL device does the work")
        options = {name: value for name, value in kwargs.items() if name not in ("rtol", "atol")}
        return _Prepared(Executor(model.SerializeToString(), **options))

    @classmethod
    def run_node(
        cls, node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        """Run one node, at `opset_version` or else the newest."""
        given = inputs if isinstance(inputs, Mapping) else dict(zip(filter(None, node.input), inputs, strict=True))
        feed = {name: np.asarray(array) for name, array in given.items()}
        sources = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in feed.items()
        ]
        graph = helper.make_graph([node], "node", sources, [onnx.ValueInfoProto(name=x) for x in node.output if x])
        opset = helper.make_opsetid(node.domain, kwargs.pop("opset_version", onnx.defs.onnx_opset_version()))
        return cls.prepare(helper.make_model(graph, opset_imports=[opset]), device, **kwargs).run(feed)


is_compatible = _Backend.is_compatible
prepare = _Backend.prepare
run_model = _Backend.run_model
run_node = _Backend.run_node
supports_device = _Backend.supports_device
