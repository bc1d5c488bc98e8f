"""Compares a model's state between runs with LiteRT's."""

from ai_edge_litert.interpreter import Interpreter, OpResolverType

import armnn_cl
from tests.helpers.harness import assert_same


def invoke(interpreter, feed):
    for tensor in interpreter.get_input_details():
        interpreter.set_tensor(tensor["index"], feed[tensor["name"]])
    interpreter.invoke()
    return {tensor["name"]: interpreter.get_tensor(tensor["index"]) for tensor in interpreter.get_output_details()}


def assert_keeps_state(contents, backend, feeds):
    interpreter = Interpreter(model_content=contents, experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    interpreter.allocate_tensors()
    rights = [invoke(interpreter, feed) for feed in feeds]
    with armnn_cl.Executor(contents, [backend]) as executor:
        for feed, right in zip(feeds, rights, strict=True):
            assert_same(executor.run(feed), right)
        executor.reset_state()
        assert_same(executor.run(feeds[0]), rights[0])
    return rights
