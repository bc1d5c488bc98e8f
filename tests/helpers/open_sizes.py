"""Runs a model with open sizes on several feeds, and counts the plans that this takes."""

from unittest import mock

from armnn_cl import Executor
from armnn_cl.compiler.driver import Compiler
from tests.helpers.harness import assert_same
from tests.helpers.onnx_models import model, onnx_runtime


def open_model(nodes, feed, outputs=("y",), constants=None, opset=18, fixed_axes=()):
    """Return a model whose inputs have a name of their own for each axis but the fixed ones."""
    proto = model(nodes, feed, outputs, constants, opset)
    for entry in proto.graph.input:
        for axis, size in enumerate(entry.type.tensor_type.shape.dim):
            if axis not in fixed_axes:
                size.dim_param = f"{entry.name}{axis}"
    return proto


def later_compilations(proto, feeds, backends=("CpuRef",), **tolerance):
    """Compare each feed's results with ONNX Runtime's, and return how many plans those behind the first one needed."""
    executor = Executor(proto.SerializeToString(), backends)
    assert_same(executor.run(feeds[0]), onnx_runtime(proto, feeds[0]), **tolerance)
    with mock.patch.object(Compiler, "compile", autospec=True, side_effect=Compiler.compile) as compile_stage:
        for feed in feeds[1:]:
            assert_same(executor.run(feed), onnx_runtime(proto, feed), **tolerance)
    return compile_stage.call_count
