"""Models of independent layers with packed weights, whose sizes and forms are drawn."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from onnx import TensorProto, helper

from tests.helpers.onnx_models import model, node
from tests.helpers.tflite_models import Model


def in_bytes(codes, bits):
    """Codes along the last axis as bytes, the first lowest."""
    planes = np.unpackbits(codes.astype(np.uint8)[..., None], axis=-1, count=bits, bitorder="little")
    return np.packbits(planes.reshape(*codes.shape[:-1], -1), axis=-1, bitorder="little")


class PackedOnnx:
    """Each product reads a sum, so that its input is stored as halves in fp16. The first axis of each input is open."""

    def __init__(self, seed=0, dtype=np.float32):
        self.random, self.dtype = np.random.default_rng(seed), dtype
        self.nodes, self.outputs, self.inputs, self.constants, self.narrow = [], [], {}, {}, []

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def constant(self, array):
        self.constants[name := f"c{len(self.constants)}"] = array
        return name

    def integers(self, shape, kind):
        """A constant of an ONNX type such as INT4."""
        bits = int(kind[-1])
        codes, name = self.random.integers(0, 1 << bits, np.prod(shape, dtype=int)), f"n{len(self.narrow)}"
        data = in_bytes(codes, bits).tobytes()
        self.narrow.append(TensorProto(name=name, data_type=getattr(TensorProto, kind), dims=shape, raw_data=data))
        return name

    def floats(self, *shape, reach=1.0):
        return self.constant(np.asarray(self.random.uniform(-reach, reach, shape), self.dtype))

    def source(self, *shape):
        self.inputs[name := f"x{len(self.inputs)}"] = shape, None
        self.nodes.append(node("Add", [name, name], [f"{name}s"]))
        return f"{name}s"

    def indices(self, end):
        self.inputs[name := f"x{len(self.inputs)}"] = (2,), end
        return name

    def add(self, operator, *inputs, kept=True, **attributes):
        domain, _, kind = operator.rpartition(".")
        self.nodes.append(node(kind, inputs, [name := f"y{len(self.nodes)}"], domain=domain, **attributes))
        self.outputs += [name] * kept
        return name

    def n_bits(self, depth, columns, bits=4, block=32, zeros=None, bias=False, groups=None):
        blocks = -(-depth // block)
        codes = self.constant(self.random.integers(0, 256, (columns, blocks, block * bits // 8), np.uint8))
        inputs = [self.source(depth), codes, self.floats(columns, blocks, reach=2.0**-bits), "", "", ""]
        if zeros == "packed":
            inputs[3] = self.constant(in_bytes(self.random.integers(0, 1 << bits, (columns, blocks)), bits))
        elif zeros == "float":
            inputs[3] = self.floats(columns, blocks, reach=2.0**bits)
        inputs[4] = "" if groups is None else self.constant(np.int32(groups))
        inputs[5] = self.floats(columns) if bias else ""
        return self.add("com.microsoft.MatMulNBits", *inputs, K=depth, N=columns, bits=bits, block_size=block)

    def bnb4(self, depth, columns, kind, block=16):
        codes = self.constant(self.random.integers(0, 256, (depth * columns + 1) // 2, np.uint8))
        inputs = self.source(depth), codes, self.floats(-(-depth * columns // block))
        sizes = {"K": depth, "N": columns, "block_size": block}
        return self.add("com.microsoft.MatMulBnb4", *inputs, quant_type=kind, **sizes)

    def dequantized(self, shape, kind, axis=None, block=0, zeros=False, kept=False):
        counts = () if axis is None else (shape[axis],)
        if block:
            counts = [-(-size // block) if n == axis else size for n, size in enumerate(shape)]
        inputs = [self.integers(shape, kind), self.floats(*counts, reach=2.0 ** -int(kind[-1]))]
        inputs += [self.integers(counts, kind)] if zeros else []
        return self.add("DequantizeLinear", *inputs, axis=axis or 0, block_size=block, kept=kept)

    def gather(self, shape, kind, bits=4, zeros=False, axes=(0, -1), block=16):
        """With UINT8, the shape counts codes of so many bits."""
        counts = list(shape)
        counts[axes[1]] = -(-shape[axes[1]] // block)

        def stored(sizes):
            if kind != "UINT8":
                return self.integers(sizes, kind)
            return self.constant(in_bytes(self.random.integers(0, 1 << bits, sizes), bits))

        inputs = [stored(shape), self.indices(shape[axes[0]]), self.floats(*counts), *[stored(counts)] * zeros]
        attributes = {"gather_axis": axes[0], "quantize_axis": axes[1], "block_size": block, "bits": bits}
        return self.add("com.microsoft.GatherBlockQuantized", *inputs, **attributes)

    def feed(self, rows):
        draw = self.random
        return {
            name: draw.integers(-end, end, (rows, *shape))
            if end
            else draw.normal(size=(rows, *shape)).astype(self.dtype)
            for name, (shape, end) in self.inputs.items()
        }

    def model(self, rows=None):
        """The model, for so many rows or for any number."""
        proto = model(self.nodes, self.feed(rows or 1), self.outputs, self.constants, 21, () if rows else (0,))
        proto.graph.initializer.extend(self.narrow)
        proto.ir_version = helper.find_min_ir_version_for(proto.opset_import, ignore_unknown=True)
        return proto


def of_each_form(dtype=np.float32):
    """A model with each way in which a kernel reads packed weights."""
    m = PackedOnnx(dtype=dtype)
    m.n_bits(256, 40, bias=True)
    m.n_bits(141, 19, block=16, zeros="packed")
    m.n_bits(72, 3, block=64, zeros="float")
    m.n_bits(200, 36, bits=2, zeros="packed")
    m.n_bits(70, 1, bits=8)
    m.bnb4(96, 12, 1, block=64)
    m.add("Gemm", m.source(67), m.dequantized((21, 67), "UINT8", 0, zeros=True), m.floats(21), transB=1)
    weights = m.dequantized((12, 3, 3, 3), "INT4", 0)
    m.add("Conv", m.source(6, 5, 7), weights, m.floats(12), pads=[1] * 4, group=2)
    weights = m.dequantized((5, 6, 3, 3), "INT8", 1)
    m.add("ConvTranspose", m.source(5, 4, 7), weights, m.floats(6), strides=[2, 2], pads=[1, 0, 0, 1])
    m.gather((9, 44), "UINT4", zeros=True)
    m.add("Gather", m.dequantized((9, 7), "INT8", 0), m.indices(9))
    return m


def wide_convolutions(side=22):
    """A model of 3x3 convolutions with 8-bit weights, which are large enough for Winograd's algorithm."""
    m = PackedOnnx()
    m.add(
        "Conv", m.source(70, side, side + 3), m.dequantized((75, 70, 3, 3), "INT8", 0), m.floats(75), pads=[1, 0, 2, 1]
    )
    codes, middle = m.integers((64, 64, 3, 3), "UINT8"), m.constant(np.uint8(128))
    weights = m.add("DequantizeLinear", codes, m.constant(np.float32(0.003)), middle, kept=False)
    m.add("Relu", m.add("Conv", m.source(64, side, side), weights, pads=[1] * 4, kept=False))
    return m


class PackedTFLite(Model):
    """A writer of constants that have 2, 4 or 8 bits, and perhaps blocks."""

    def packed(self, shape, bits, axis=0, block=0):
        """Return a constant and the floats that it stands for."""
        codes = self.random.integers(1 - (1 << bits - 1), 1 << bits - 1, shape)
        counts = [size if n == axis else 1 for n, size in enumerate(shape)]
        counts = [*shape[:-1], shape[-1] // block] if block else counts
        scales = (self.random.uniform(1, 2, counts) / 2**bits).astype(np.float16)
        index = self.constant(in_bytes(codes.ravel(), bits), quantized=None if block else (scales, 0, axis or 0))
        tensor = self.graph.tensors[index]
        tensor.type, tensor.shape = getattr(schema.TensorType, f"INT{bits}"), list(shape)
        if block:
            blocks = schema.BlockwiseQuantizationT(scales=self.constant(scales), zeroPoints=-1, blockSize=block)
            kind = schema.QuantizationDetails.BlockwiseQuantization
            tensor.quantization = schema.QuantizationParametersT(detailsType=kind, details=blocks)
        return index, codes.astype(np.float32) * (scales.repeat(block, -1) if block else scales)
