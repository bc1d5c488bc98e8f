"""Small ONNX models, and ONNX Runtime as their oracle."""

import numpy as np
import onnxruntime
import pytest
from onnx import ValueInfoProto, helper, numpy_helper

from armnn_cl import Executor
from tests.helpers.harness import assert_same

node = helper.make_node


def is_older(package, *release):
    return tuple(map(int, package.__version__.split(".")[:2])) < release


def corrected_since(fault):
    """Marks a test that the ONNX Runtime of Python 3.10 fails, and that of newer Pythons passes."""
    return pytest.mark.xfail(is_older(onnxruntime, 1, 32), reason=f"an old ONNX Runtime {fault}")


def value_info(name, array, open_axes=()):
    shape = [f"size{axis}" if axis in open_axes else size for axis, size in enumerate(np.shape(array))]
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.asarray(array).dtype), shape)


def graph(nodes, feed, outputs, constants=None, open_axes=()):
    inputs = [value_info(name, array, open_axes) for name, array in feed.items()]
    arrays = [numpy_helper.from_array(np.asarray(array), name) for name, array in (constants or {}).items()]
    return helper.make_graph(nodes, "test", inputs, [ValueInfoProto(name=name) for name in outputs], arrays)


def model(nodes, feed, outputs=("y",), constants=None, opset=17, open_axes=()):
    """A model whose inputs are like the feed's arrays."""
    imports = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph(nodes, feed, outputs, constants, open_axes), opset_imports=imports, ir_version=9)


def onnx_runtime(proto, feed):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    return dict(zip((output.name for output in session.get_outputs()), session.run(None, feed), strict=True))


def check_model(proto, feed, backends=("CpuRef",), **tolerance):
    """Compare with ONNX Runtime, and return the executor."""
    executor = Executor(proto.SerializeToString(), backends)
    assert_same(executor.run(feed), onnx_runtime(proto, feed), **tolerance)
    return executor
