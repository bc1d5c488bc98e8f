"""What `armnn-cl kernels` says of each launch."""

import json
import math
import re

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from typer.testing import CliRunner

from armnn_cl.cli import app


@pytest.fixture
def model(tmp_path):
    weights = numpy_helper.from_array(np.ones((32, 16), np.float32), "w")
    ends = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", size]) for name, size in (("x", 32), ("y", 16))
    ]
    graph = helper.make_graph([helper.make_node("MatMul", ["x", "w"], ["y"])], "product", ends[:1], ends[1:], [weights])
    (path := tmp_path / "product.onnx").write_bytes(helper.make_model(graph).SerializeToString())
    return path


def listed(model, folder, *options):
    arguments = ["kernels", str(model), "--target", "mali-g610", "-o", str(folder), "--json", *options]
    printed = json.loads(CliRunner().invoke(app, arguments, catch_exceptions=False).stdout)
    assert printed == json.loads((folder / "launches.json").read_text())
    return printed["launches"]


@pytest.mark.parametrize("options", [[], ["--open"]])
def test_a_launch_has_its_cost_and_its_arguments(model, tmp_path, options):
    (launch,) = listed(model, tmp_path / "kernels", "--shape", "x=50,32", *options)
    assert launch["flops"] == 2 * 50 * 32 * 16
    assert launch["bytes"] == 4 * (50 * 32 + 32 * 16 + 50 * 16)
    assert 0 < launch["work_items"] <= math.prod(launch["global_size"])
    source = (tmp_path / "kernels" / f"{launch['kernel']}.cl").read_text()
    declared = re.search(rf"void {launch['kernel']}\((.*?)\)", source, re.DOTALL)[1].split(",")
    assert ["bytes" if "*" in text else "bits" for text in declared] == [next(iter(x)) for x in launch["arguments"]]


def test_only_open_kernels_serve_two_sizes(model, tmp_path):
    def name(rows, *options):
        return listed(model, tmp_path / "kernels", "--shape", f"x={rows},32", *options)[0]["kernel"]

    assert name(50, "--open") == name(90, "--open")
    assert name(50) != name(90)
