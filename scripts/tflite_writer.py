"""Writes TFLite files with LiteRT's own schema, for the tests and for the demo model."""

import contextlib
from collections.abc import Iterator

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import ArrayLike, DTypeLike

Quantized = tuple[ArrayLike, ArrayLike] | tuple[ArrayLike, ArrayLike, int]  # scales, zero points, axis


class Writer:
    """Writes into one subgraph at a time. Tensors are known by their indices."""

    def __init__(self) -> None:
        self.model = schema.ModelT()
        self.model.version, self.model.subgraphs = 3, []
        self.model.operatorCodes, self.model.buffers = [], [schema.BufferT()]
        self.graph = self._new_graph()

    @contextlib.contextmanager
    def subgraph(self) -> Iterator[int]:
        """Write into a new subgraph for a while. Gives its index."""
        outer, self.graph = self.graph, self._new_graph()
        yield len(self.model.subgraphs) - 1
        self.graph = outer

    def _new_graph(self) -> schema.SubGraphT:
        self.model.subgraphs.append(schema.SubGraphT(tensors=[], operators=[], inputs=[], outputs=[]))
        return self.model.subgraphs[-1]

    def tensor(
        self, shape: ArrayLike, dtype: DTypeLike, quantized: Quantized | None = None, name: str | None = None
    ) -> int:
        """A tensor that an operator will write. -1 is an open size."""
        tensor = schema.TensorT()
        tensor.name = name or f"t{len(self.graph.tensors)}"
        tensor.shape = np.abs(np.array(shape, np.int32))
        tensor.shapeSignature = np.array(shape, np.int32) if np.any(np.array(shape) < 0) else None
        tensor.type = getattr(schema.TensorType, np.dtype(dtype).name.upper())
        if quantized is not None:
            tensor.quantization = parameters = schema.QuantizationParametersT()
            parameters.scale = np.array(quantized[0], np.float32).ravel()
            parameters.zeroPoint = np.broadcast_to(quantized[1], parameters.scale.shape).astype(np.int64)
            parameters.quantizedDimension = quantized[2] if len(quantized) > 2 else 0
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def input(
        self, shape: ArrayLike, dtype: DTypeLike, quantized: Quantized | None = None, name: str | None = None
    ) -> int:
        """An input of the model."""
        self.graph.inputs.append(self.tensor(shape, dtype, quantized, name))
        return self.graph.inputs[-1]

    def constant(self, value: ArrayLike, dtype: DTypeLike = None, quantized: Quantized | None = None) -> int:
        """A tensor with data."""
        array = np.asarray(value, dtype)
        index = self.tensor(array.shape, array.dtype, quantized)
        self.graph.tensors[index].buffer = len(self.model.buffers)
        self.model.buffers.append(schema.BufferT())
        self.model.buffers[-1].data = np.frombuffer(array.tobytes(), np.uint8)
        return index

    def operator(
        self, name: str, inputs: list[int], outputs: list[int], kind: str | bytes | None = None, **options: object
    ) -> int:
        """Add an operator and return its first output. `kind` names its options table, or is a custom one's data."""
        code, operator = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        if code.builtinCode == schema.BuiltinOperator.CUSTOM:
            code.customCode, operator.customOptions = name, list(kind or b"")
        elif kind:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{kind}Options")
            operator.builtinOptions = getattr(schema, f"{kind}OptionsT")(**options)
        operator.opcodeIndex, operator.inputs, operator.outputs = len(self.model.operatorCodes), inputs, outputs
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)
        return outputs[0] if outputs else -1

    def finish(self, *outputs: int) -> bytes:
        """The file's contents."""
        self.graph.outputs = list(outputs)
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())
