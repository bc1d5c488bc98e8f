"""What cases are written with."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from scripts.tflite_writer import Writer

F32, I8, U8, I16, I32, I64, BOOL = map(np.dtype, ("float32", "int8", "uint8", "int16", "int32", "int64", "bool"))
USUAL = (F32, I8, U8)
ODD_SIZES = (1, 2, 3, 4, 5, 7, 8, 11, 16, 17, 24, 35)


@dataclass(frozen=True)
class Case:
    function: Callable
    dtype: np.dtype
    steps: int  # by which a quantized result may differ
    gpu: bool  # whether GpuAcc runs it
    half: bool  # whether its results are smooth enough to compare in fp16
    weight: int  # how many draws it needs to meet its options, relative to other cases

    @property
    def family(self):
        return self.function.__module__.rpartition(".")[2]

    def __str__(self):
        return f"{self.function.__name__}-{self.dtype}"


CASES = []


def case(*dtypes, steps=0, gpu=True, half=True, weight=1):
    """Register `function(draw, dtype)`, which returns the tensor or tensors to compare."""

    def register(function):
        CASES.extend(Case(function, dtype, steps, gpu, half, weight) for dtype in dtypes)
        return function

    return register


class Dice:
    """Makes up sizes, data and quantization."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def size(self, low, high):
        """From low to high, both included."""
        return int(self.rng.integers(low, high + 1))

    def shape(self, rank):
        """Small sizes, and a last one that is often no multiple of a vector."""
        return (*(self.size(1, 4) for _ in range(rank - 1)), self.pick(*ODD_SIZES))[:rank]

    def quantization(self, dtype, scale=None):
        """A scale under which values reach about 4, and a zero point; nothing for the types that are not quantized."""
        if dtype not in (I8, U8, I16):
            return None
        scale = np.float32(scale or self.rng.uniform(0.01, 0.05) / (256 if dtype == I16 else 1))
        return scale, 0 if dtype == I16 else np.iinfo(dtype).min + self.pick(0, self.size(0, 255), self.size(96, 160))

    def values(self, shape, dtype):
        if dtype.kind not in "iub":
            return np.asarray(self.rng.normal(0, 2, shape), dtype)
        low, high = (0, 1) if dtype == BOOL else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if dtype.itemsize > 2:
            low, high = max(low, -99), 99
        return np.asarray(self.rng.integers(low, high + 1, shape), dtype)


class Draw(Writer, Dice):
    """A model writer that makes up data, quantization and options."""

    def __init__(self):
        Writer.__init__(self)
        Dice.__init__(self, 0)
        self.feed = {}
        self.expected = {}  # output name: (case, seed)
        self._outputs = []

    def add(self, case, seed):
        """Draw a case. The same case and seed give the same operator in any model."""
        self.rng = np.random.default_rng([seed, zlib.crc32(str(case).encode())])
        for tensor in np.atleast_1d(case.function(self, case.dtype)).tolist():
            self.expected[self.graph.tensors[tensor].name] = case, seed
            self._outputs.append(tensor)

    def contents(self):
        return self.finish(*self._outputs)

    def activation(self):
        """A fused one: none, ReLU, ReLU from -1 to 1, or ReLU6."""
        return self.pick(0, 0, 1, 2, 3)

    def source(self, shape, dtype, quantized=None, values=None):
        """An input of the model, with its data."""
        tensor = self.input(shape, dtype, quantized or self.quantization(dtype))
        self.feed[self.graph.tensors[tensor].name] = (
            self.values(shape, dtype) if values is None else np.asarray(values, dtype)
        )
        return tensor

    def result(self, dtype, quantized=None):
        """A tensor for an operator to write. Both runtimes infer its shape."""
        return self.tensor((), dtype, quantized or self.quantization(dtype))

    def like(self, tensor):
        """A result with the type and quantization of another tensor."""
        result = self.tensor((), F32)
        self.graph.tensors[result].type = self.graph.tensors[tensor].type
        self.graph.tensors[result].quantization = self.graph.tensors[tensor].quantization
        return result

    def scale(self, tensor):
        return self.graph.tensors[tensor].quantization.scale[0]

    def integers(self, values):
        return self.constant(values, I32)
