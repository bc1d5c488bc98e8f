"""Runs the onnx package's node cases: `python -m tests.onnx_nodes [PATTERN] [--backends GpuAcc,CpuRef] [--quiet]`.

With `--open` every axis of every input is open, and `--lower cpu,mali-g610` also makes those targets' kernels.
"""

import argparse
import dataclasses
import functools
import re
import warnings
from collections import Counter
from unittest import mock

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases

from armnn_cl import UnsupportedError
from armnn_cl.compat import onnx_backend
from armnn_cl.compiler.driver import Compiler, Settings
from armnn_cl.options import Setup


@functools.cache
def node_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return collect_testcases(None)


def _array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def outcome(case, **options):
    """("passed", ""), ("refused", why), or ("failed", what went wrong)."""
    try:
        prepared = onnx_backend.prepare(case.model, **options)
        for inputs, rights in case.data_sets:
            results = prepared.run([_array(value) for value in inputs])
            for ours, right in zip(results, (np.asarray(_array(right)) for right in rights), strict=True):
                assert (ours.dtype, ours.shape) == (right.dtype, right.shape), (
                    f"{ours.dtype}{ours.shape} for {right.dtype}{right.shape}"
                )
                if case.name.startswith("test_bernoulli"):  # what it expects is one draw of numpy's generator
                    assert np.isin(ours, (0, 1)).all(), f"{ours} are not zeros and ones"
                elif right.dtype.kind in "iub":
                    np.testing.assert_array_equal(ours, right)
                else:  # as ONNX's own runner compares them
                    rtol = max(case.rtol, 2**-6) if right.dtype.name == "bfloat16" else case.rtol
                    np.testing.assert_allclose(ours.astype(np.complex128), right.astype(np.complex128), rtol, case.atol)
    except UnsupportedError as error:
        return "refused", str(error)
    except Exception as error:
        return "failed", f"{type(error).__name__}: {error}"
    return "passed", ""


def opened(case):
    """Return the case with a name of its own for each axis of each input, and no other shapes declared."""
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    for number, entry in enumerate(model.graph.input):
        for axis, size in enumerate(entry.type.tensor_type.shape.dim):
            size.dim_param = f"input{number}_axis{axis}"
    for entry in (*model.graph.output, *model.graph.value_info):
        if entry.type.HasField("tensor_type"):
            entry.type.tensor_type.ClearField("shape")
    return dataclasses.replace(case, model=model)


def lowered_outcome(case, targets, **options):
    """Like `outcome`, but the stages of the run are then compiled for each target too, without a device."""
    with mock.patch.object(Compiler, "compile", autospec=True, side_effect=Compiler.compile) as compile_stage:
        result = outcome(case, **options)
    if result[0] != "passed" or not compile_stage.called:
        return result
    history = compile_stage.call_args.args[1]
    for target in targets:
        try:
            compiler, earlier = Setup(case.model.SerializeToString(), target=target, use_device=False).compiler, []
            for depth in range(len(history)):
                earlier.append(compiler.compile(history[: depth + 1], earlier, Settings()).solutions)
        except Exception as error:
            return "failed", f"for {target}: {type(error).__name__}: {error}"
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--backends", default="CpuRef")
    parser.add_argument("--quiet", action="store_true", help="list only the failures, not the refusals")
    parser.add_argument("--open", action="store_true", help="make every axis of the inputs open")
    parser.add_argument("--lower", default="", metavar="TARGETS", help="also compile for these, without a device")
    options, counts = parser.parse_args(), Counter()
    targets = list(filter(None, options.lower.split(",")))
    for case in node_cases():
        if re.search(options.pattern, case.name):
            result, why = lowered_outcome(
                opened(case) if options.open else case, targets, backends=options.backends.split(",")
            )
            counts[result] += 1
            if result == "failed" or (result == "refused" and not options.quiet):
                print(result, case.name, " ".join(why.split())[:300], flush=True)
    print(dict(counts))


if __name__ == "__main__":
    main()
