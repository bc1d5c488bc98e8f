"""An executor pickles as its model and options."""

import pickle
import shutil

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from armnn_cl import DataType, Executor, ModelError, Network, TensorInfo, layers
from tests.helpers.harness import ROOT, assert_same

DIGITS = ROOT / "armnn_cl/cli/digits.tflite"
X = np.arange(8, dtype=np.float32).reshape(2, 4)


def write_onnx(path, **saving):
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", 4]) for name in "xy")
    weights = numpy_helper.from_array(X[1], "w")
    graph = helper.make_graph([helper.make_node("Mul", ["x", "w"], ["y"], "scale")], "g", [x], [y], [weights])
    path.parent.mkdir(exist_ok=True)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path, **saving)
    return path


def test_a_tflite_file_travels_as_its_contents(tmp_path):
    path = shutil.copy(DIGITS, tmp_path / "digits.tflite")
    executor = Executor(path, ["CpuRef"])
    pickled = pickle.dumps(executor)
    path.unlink()
    (info,) = executor.inputs.values()
    x = np.random.default_rng(0).integers(0, 100, [size or 1 for size in info.shape]).astype(info.dtype)
    assert_same(pickle.loads(pickled).run(x), executor.run(x))


@pytest.mark.parametrize("external", [False, True])
def test_an_onnx_file_travels_with_its_weights_and_options(tmp_path, monkeypatch, external):
    write_onnx(tmp_path / "model/m.onnx", save_as_external_data=external, size_threshold=0, location="m.data")
    monkeypatch.chdir(tmp_path / "model")
    executor = Executor("m.onnx", ["CpuRef"], precision="fp16", input_shapes={"x": (2, 4)})
    monkeypatch.chdir(tmp_path)
    pickled = pickle.dumps(executor)
    shutil.rmtree(tmp_path / "model")
    copy = pickle.loads(pickle.dumps(pickle.loads(pickled)))
    assert (copy.inputs, copy.report) == (executor.inputs, executor.report)
    assert np.array_equal(copy.run(X)["y"], X * X[1])


def test_a_network_travels_as_it_was_loaded_and_without_its_state():
    network, info = Network(), TensorInfo((2, 4), DataType.Float32)
    total = network.state("total", info)
    total.next = network.add(layers.Addition(), total.current, network.input("x", info))
    network.output("y", total.next)
    executor = Executor(network, ["GpuAcc"])
    network.output("later", total.current)
    executor.run(X)
    assert_same(pickle.loads(pickle.dumps(executor)).run(X), {"y": X})
    assert_same(executor.run(X), {"y": 2 * X})


@pytest.mark.parametrize("change", [lambda path: path.unlink(), lambda path: shutil.copy(DIGITS, path)])
def test_another_model_never_travels_in_its_place(tmp_path, change):
    executor = Executor(write_onnx(tmp_path / "m.onnx"), ["CpuRef"])
    change(tmp_path / "m.onnx")
    assert pickle.loads(pickle.dumps(executor)).inputs == executor.inputs


def test_a_large_file_that_was_overwritten_does_not_travel(tmp_path, monkeypatch):
    monkeypatch.setattr("armnn_cl.model_file.HELD_BYTES", 0)
    executor = Executor(write_onnx(tmp_path / "m.onnx"), ["CpuRef"])
    shutil.copy(DIGITS, tmp_path / "m.onnx")
    with pytest.raises(ModelError, match=r"m\.onnx' was overwritten after it was loaded"):
        pickle.dumps(executor)
