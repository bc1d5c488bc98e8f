"""Runs the onnx package's node cases: `python -m tests.onnx_nodes [PATTERN] [--backends GpuAcc,CpuRef] [--quiet]`."""

import argparse
import functools
import re
import warnings
from collections import Counter

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases

from armnn_cl import UnsupportedError
from armnn_cl.compat import onnx_backend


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
                if right.dtype.kind in "iub":
                    np.testing.assert_array_equal(ours, right)
                else:  # as ONNX's own runner compares them
                    rtol = max(case.rtol, 2**-6) if right.dtype.name == "bfloat16" else case.rtol
                    np.testing.assert_allclose(ours.astype(np.complex128), right.astype(np.complex128), rtol, case.atol)
    except UnsupportedError as error:
        return "refused", str(error)
    except Exception as error:
        return "failed", f"{type(error).__name__}: {error}"
    return "passed", ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--backends", default="CpuRef")
    parser.add_argument("--quiet", action="store_true", help="list only the failures, not the refusals")
    options, counts = parser.parse_args(), Counter()
    for case in node_cases():
        if re.search(options.pattern, case.name):
            result, why = outcome(case, backends=options.backends.split(","))
            counts[result] += 1
            if result == "failed" or (result == "refused" and not options.quiet):
                print(result, case.name, " ".join(why.split())[:300], flush=True)
    print(dict(counts))


if __name__ == "__main__":
    main()
