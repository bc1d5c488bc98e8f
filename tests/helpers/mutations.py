"""Ways to damage a model, aimed at its structure rather than its weights; and small models to start from."""

import functools
import math
import struct

import flatbuffers
import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema
from google.protobuf.message import Message

from tests.helpers.cases.drawing import CASES, Draw
from tests.onnx_nodes import node_cases

INTEGERS = (0, 0, 1, 1, -1, -1, 2, 3, 4, -2, 7, 64, 255, 1000, 2**15, 2**20, 2**24, 2**28, 2**31 - 1, -(2**31))
WIDE = (2**31, 2**32, 2**40, 2**62, 2**63 - 1, -(2**63))
REALS = (0.0, -0.0, -1.0, 0.5, 1e-45, 1e-30, 1e-9, 1e9, 1e30, 3.4e38, math.inf, -math.inf, math.nan)
WEIGHTS = 256  # bytes from which data counts as weights


@functools.cache
def small_models(kind):
    """(name, contents) of models with every operator."""
    if kind == "onnx":
        cases = [case for case in node_cases() if len(case.model.graph.node) <= 8]
        given = [(case.name, case.model.SerializeToString()) for case in cases]
        folded = [(f"{case.name} with constants", _with_constants(case, first)) for case in cases for first in (0, 1)]
        return [entry for entry in (*given, *folded, *_onnx_extras()) if len(entry[1]) < 4096]
    models = []
    for case in CASES:
        draw = Draw()
        draw.add(case, 0)
        models.append((str(case), draw.contents()))
    return [entry for entry in (*models, *_tflite_extras()) if len(entry[1]) < 16384]


def _with_constants(case, first):
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    for value, array in list(zip(model.graph.input, case.data_sets[0][0], strict=False))[first:]:
        if isinstance(array, np.ndarray | np.generic):
            model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), value.name))
    return model.SerializeToString()


def _onnx_extras():
    """What the standard's cases lack: a model's own functions, sparse constants, and Microsoft's operators."""
    from tests.helpers import hostile

    models = {"functions": hostile.doubling_functions(3), "sparse": hostile.sparse_onnx((4, 3))}
    models |= {"loops": hostile.nested_loops(2, 3), "quantized": hostile.microsoft_operators()}
    return [(name, model.SerializeToString()) for name, model in models.items()] * 20


def _tflite_extras():
    from tests.helpers import hostile

    return [("loops", hostile.nested_whiles(2)), ("sparse", hostile.sparse_tflite((4, 3)))] * 3


def mutated(kind, contents, rng):
    """(how, the damaged contents)."""
    how = rng.choice(["bits", "bits", "words", "words", "truncation", *["fields"] * 7])
    if how == "truncation":
        return how, contents[: rng.choice([_place(kind, contents, rng), rng.randrange(len(contents))])]
    if how == "fields":
        return how, with_other_fields(kind, contents, rng)
    data = bytearray(contents)
    for _ in range(rng.choice([1, 1, 2, 4, 16])):
        place = _place(kind, contents, rng)
        if how == "bits":
            data[place] ^= 1 << rng.randrange(8)
        else:
            place -= place % 4
            data[place : place + 4] = rng.choice([struct.pack("<i", rng.choice(INTEGERS)), rng.randbytes(4)])
    return how, bytes(data)


def _place(kind, contents, rng):
    return int(rng.choice(_structure(kind, contents)))


@functools.lru_cache(maxsize=64)
def _structure(kind, contents):
    """The places of the bytes that are not weights."""
    if kind == "onnx":
        tensors = [part for part in _messages(onnx.load_from_string(contents)) if isinstance(part, onnx.TensorProto)]
        weights = [tensor.raw_data or np.array(tensor.float_data, np.float32).tobytes() for tensor in tensors]
    else:
        weights = [bytes(buffer.data) for buffer in _unpacked(contents).buffers if buffer.data is not None]
    kept = np.ones(len(contents), bool)
    for data in weights:
        if len(data) >= WEIGHTS and (start := contents.find(data)) >= 0:
            kept[start : start + len(data)] = False
    return np.flatnonzero(kept).tolist()


def with_other_fields(kind, contents, rng):
    """A well-formed file, in which a few indices, sizes, types, options or small constants are others."""
    count = rng.choice([1, 1, 1, 2, 3])
    if kind == "tflite":
        model = _unpacked(contents)
        for _ in range(count):
            _change_tflite(model, rng)
        builder = flatbuffers.Builder(len(contents) + 1024)
        builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())
    model = onnx.load_from_string(contents)
    for _ in range(count):
        _change_onnx(model, rng)
    return model.SerializeToString()


def _number(old, rng, wide=False):
    if isinstance(old, bool):
        return not old
    if isinstance(old, float):
        return rng.choice(REALS)
    near = [value for value in (old + 1, old - 1, -old, 2 * old) if abs(value) < 2**31] or [0]
    return rng.choice(rng.choice([near, INTEGERS, WIDE if wide else near]))


def _changed(values, rng, other):
    """A list with one entry changed, dropped or repeated, or with none."""
    values, action = list(values), rng.random()
    if not values or action > 0.96:
        return []
    place = rng.randrange(len(values))
    values[place : place + 1] = [other(values[place])] if action < 0.8 else [values[place]] * rng.choice([0, 2])
    return values


def _other_data(data, dtype, rng):
    array = np.frombuffer(data, np.uint8)[: len(data) - len(data) % dtype.itemsize].view(dtype).copy()
    if array.size:
        place = rng.randrange(array.size)
        with np.errstate(all="ignore"):
            array[place] = np.array(_number(array[place].item(), rng, True)).astype(dtype)
    return array.tobytes()


def _unpacked(contents):
    return schema.ModelT.InitFromPackedBuf(contents, 0)


def _change_tflite(model, rng):
    graph = rng.choice(model.subgraphs)
    if not graph.operators:
        return
    operator = rng.choice(graph.operators)
    used = [index for index in (*operator.inputs, *operator.outputs) if 0 <= index < len(graph.tensors)]
    tensor, choice = graph.tensors[rng.choice(used or [0])], rng.randrange(12)

    def index(old):
        return rng.choice([-1, old + 1, len(graph.tensors), *(rng.randrange(len(graph.tensors)) for _ in range(5))])

    def change(table, name, other=lambda old: _number(old, rng)):
        old = getattr(table, name)
        if isinstance(old, list | np.ndarray):
            setattr(table, name, _changed(np.asarray(old).tolist(), rng, other))
        elif isinstance(old, int | float):
            setattr(table, name, other(old))

    if choice == 0:
        change(rng.choice([operator, operator, graph]), rng.choice(["inputs", "inputs", "outputs"]), index)
    elif choice == 1:
        code = model.operatorCodes[operator.opcodeIndex]
        code.builtinCode = rng.randrange(162)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        if rng.random() < 0.7:
            operator.builtinOptions, operator.builtinOptionsType = None, 0
    elif choice in (2, 3, 4) and operator.builtinOptions and vars(operator.builtinOptions):
        name = rng.choice(sorted(vars(operator.builtinOptions)))
        is_byte = name.lower().endswith(("padding", "function", "type", "format", "mode"))
        change(operator.builtinOptions, name, *[lambda old: rng.randrange(8)] * is_byte)
    elif choice in (2, 3, 4) and operator.customOptions is not None:
        change(operator, "customOptions", lambda old: rng.randrange(256))
    elif choice == 5:
        tensor.type = rng.choice([0, 1, 2, 3, 4, 6, 7, 9, rng.randrange(24)])
    elif choice in (6, 7) and tensor.quantization:
        change(tensor.quantization, rng.choice(["scale", "scale", "zeroPoint", "quantizedDimension"]))
    elif choice in (8, 9) and tensor.sparsity:
        level = rng.choice(tensor.sparsity.dimMetadata)
        tables = [(tensor.sparsity, "traversalOrder"), (level, "denseSize"), (level.arrayIndices, "values")]
        change(*rng.choice([entry for entry in tables if entry[0]]), lambda old: rng.randrange(256))
    elif choice in (8, 9) and tensor.buffer < len(model.buffers) and model.buffers[tensor.buffer].data is not None:
        buffer, dtype = model.buffers[tensor.buffer], np.dtype({0: "f4", 2: "i4", 4: "i8"}.get(tensor.type, "i1"))
        buffer.data = np.frombuffer(_other_data(bytes(buffer.data), dtype, rng), np.uint8)
    elif choice == 10 and rng.random() < 0.5:
        tensor.buffer, tensor.isVariable = rng.randrange(len(model.buffers) + 1), rng.random() < 0.3
    else:
        change(tensor, "shape")
        tensor.shapeSignature = None


def _messages(message):
    yield message
    for field, value in message.ListFields():
        if field.message_type:
            for inner in [value] if isinstance(value, Message) else value:
                yield from _messages(inner)


@functools.cache
def _operators():
    return sorted({entry.name for entry in onnx.defs.get_all_schemas() if not entry.domain})


def _change_onnx(model, rng):
    parts = {}
    for part in _messages(model):
        parts.setdefault(type(part).__name__, []).append(part)
    kinds = ["NodeProto", "AttributeProto", "TensorProto", "Dimension"] * 3 + ["Tensor"] * 2 + ["OperatorSetIdProto"]
    part = rng.choice(parts[rng.choice([kind for kind in kinds if kind in parts])])

    def number(old):
        return _number(old, rng, True)

    def element_type():
        return rng.choice([1, 2, 3, 6, 7, 9, 10, 11, rng.randrange(28)])

    if isinstance(part, onnx.NodeProto):
        names, choice = (
            ["", *(name for node in parts["NodeProto"] for name in (*node.input, *node.output))],
            rng.random(),
        )
        if choice < 0.3:
            part.op_type = rng.choice(_operators())
            del part.attribute[: rng.choice([0, 99, 99])]
        elif choice < 0.4:
            del part.attribute[: rng.choice([1, 99])]
        else:
            side = rng.choice([part.input, part.input, part.output])
            side[:] = _changed(side, rng, lambda old: rng.choice(names))
    elif isinstance(part, onnx.AttributeProto):
        part.i, part.f = number(part.i), number(part.f)
        part.ints[:], part.floats[:] = _changed(part.ints, rng, number), _changed(part.floats, rng, number)
        part.s = rng.choice([b"", b"\xff", b"SAME_UPPER", b"cubic", b"wrap", b"bidirectional", part.s[1:]])
        part.type = rng.randrange(15) if rng.random() < 0.1 else part.type
    elif isinstance(part, onnx.TensorProto):
        choice = rng.random()
        if choice < 0.15:
            part.dims[:] = _changed(part.dims, rng, number) or [1] * rng.randrange(3)
        elif choice < 0.3:
            part.dims[:] = rng.choice([part.dims[::-1], [1, *part.dims], [math.prod(part.dims) % 2**63]])
        elif choice < 0.4:
            part.data_type = element_type()
        elif part.raw_data:
            dtype = np.dtype({1: "f4", 6: "i4", 7: "i8", 10: "f2", 11: "f8"}.get(part.data_type, "i1"))
            part.raw_data = _other_data(part.raw_data, dtype, rng)
        else:
            values = part.int64_data or part.float_data
            values[:] = _changed(values, rng, number)
    elif isinstance(part, onnx.OperatorSetIdProto):
        part.version = rng.randrange(5, 28)
    elif isinstance(part, onnx.TypeProto.Tensor):
        if rng.random() < 0.5:
            part.elem_type = element_type()
        elif part.shape.dim and rng.random() < 0.6:
            del part.shape.dim[: rng.randrange(1, len(part.shape.dim) + 1)]
        else:
            part.shape.dim.add(dim_value=rng.randrange(3))
    elif rng.random() < 0.1:
        part.dim_param = "open"
    else:
        part.dim_value = number(part.dim_value)
