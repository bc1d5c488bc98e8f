"""What ONNX files hold besides single operators."""

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper

import armnn_cl
from armnn_cl import Executor, InputError, ModelError, UnsupportedError
from armnn_cl.compat import onnx_backend
from tests.helpers.harness import assert_same
from tests.helpers.onnx_models import check_model, graph, model, node, onnx_runtime, value_info

X = np.arange(-3, 3, dtype=np.float32).reshape(2, 3)
BOTH = ("GpuAcc", "CpuRef")


def scaled():
    return model(
        [node("Mul", ["x", "w"], ["y"])], {"x": X}, constants={"w": np.arange(600, 606, dtype=np.float32).reshape(2, 3)}
    )


def save_external(folder, location="weights.bin"):
    folder.mkdir()
    onnx.save(scaled(), folder / "model.onnx", save_as_external_data=True, location="weights.bin", size_threshold=0)
    proto = onnx.load(folder / "model.onnx", load_external_data=False)
    proto.graph.initializer[0].external_data[0].value = location
    (folder / "model.onnx").write_bytes(proto.SerializeToString())
    return folder / "model.onnx"


def test_external_data_is_read_from_beside_the_model(tmp_path):
    path = save_external(tmp_path / "model")
    assert_same(Executor(path, ["CpuRef"]).run(X), onnx_runtime(scaled(), {"x": X}))
    with pytest.raises(ModelError, match="give the model's path"):
        armnn_cl.check(path.read_bytes())


@pytest.mark.parametrize(
    ("location", "cause"),
    [
        ("gone.bin", "missing"),
        ("../beside.bin", "outside"),
        ("{}/beside.bin", "outside"),
        ("link.bin", "outside"),
        ("short.bin", "too short"),
    ],
)
def test_external_data_that_is_missing_or_elsewhere_is_a_model_error(tmp_path, location, cause):
    path = save_external(tmp_path / "model", location.format(tmp_path))
    (tmp_path / "beside.bin").write_bytes(bytes(24))
    path.with_name("short.bin").write_bytes(bytes(10))
    path.with_name("link.bin").symlink_to(tmp_path / "beside.bin")
    with pytest.raises(ModelError, match=cause):
        armnn_cl.check(path)


def test_a_model_and_its_data_may_both_be_links_into_one_folder(tmp_path):
    """As in the cache of Hugging Face's hub."""
    blobs, snapshot = save_external(tmp_path / "blobs").parent, tmp_path / "snapshot"
    snapshot.mkdir()
    for name, blob in (("model.onnx", "1"), ("weights.bin", "2")):
        (snapshot / name).symlink_to((blobs / name).rename(blobs / blob))
    assert_same(Executor(snapshot / "model.onnx", ["CpuRef"]).run(X), onnx_runtime(scaled(), {"x": X}))


def test_local_functions_are_inlined():
    leaky = node("LeakyRelu", ["a"], ["b"])
    leaky.attribute.append(helper.make_attribute_ref("alpha", onnx.AttributeProto.FLOAT))
    proto = model([node("Leak", ["x"], ["y"], domain="own", alpha=0.25)], {"x": X})
    proto.functions.append(
        helper.make_function("own", "Leak", ["a"], ["b"], [leaky], proto.opset_import[:1], ["alpha"])
    )
    proto.opset_import.append(helper.make_opsetid("own", 1))
    check_model(proto, {"x": X})


def test_names_of_sizes_and_metadata_are_kept():
    proto = model([node("Relu", ["x"], ["y"])], {"x": X}, open_axes=[1])
    proto.graph.output[0].CopyFrom(value_info("y", X, [1]))
    helper.set_model_props(proto, {"character": "a\nb"})
    executor = Executor(proto.SerializeToString(), ["CpuRef"])
    assert executor.metadata == {"character": "a\nb"}
    for info in (executor.inputs["x"], executor.outputs["y"]):
        assert (info.shape, info.dimension_names) == ((2, None), (None, "size1"))


def test_open_sizes_are_assumed_to_be_typical():
    feed = {"x": np.ones((1, 1, 9, 9), np.float32)}
    proto = model(
        [node("Conv", ["x", "w"], ["y"])], feed, constants={"w": np.ones((1, 1, 3, 3), np.float32)}, open_axes=[0, 2, 3]
    )
    assert "typical shape (1, 1, 224, 224)" in armnn_cl.check(proto.SerializeToString()).notes[0]
    with pytest.raises(InputError, match="cannot take the shapes"):
        check_model(proto, feed).run(np.ones((1, 1, 2, 2), np.float32))


def branch(operator, **attributes):
    result = helper.make_tensor_value_info("out", TensorProto.FLOAT, None)
    return helper.make_graph([node(operator, ["half"], ["out"], name=operator, **attributes)], "branch", [], [result])


def branching(then_branch, else_branch):
    nodes = [
        node("Mul", ["x", "c"], ["half"]),
        node("If", ["flag"], ["y"], then_branch=then_branch, else_branch=else_branch),
    ]
    return model(nodes, {"x": X, "flag": np.array(True)}, constants={"c": np.float32(0.5)})


def test_a_branch_that_data_decides_runs_on_the_gpu_and_may_change_the_shape():
    proto = branching(branch("Relu"), branch("Transpose"))
    executor = Executor(proto.SerializeToString(), ["GpuAcc"])
    assert "decides what follows" in executor.report.notes[0]
    for flag, name in [(False, "Transpose"), (True, "Relu"), (False, "Transpose")]:
        feed = {"x": X, "flag": np.array(flag)}
        assert_same(executor.run(feed), onnx_runtime(proto, feed))
        assert [layer.name.partition("/")[0] for layer in executor.report.layers] == ["half", name]
    assert len(executor.profile(feed, runs=1).steps) == 2


def test_assumed_sizes_also_suit_the_stages_behind_a_branch():
    proto = branching(branch("Flatten"), branch("Flatten"))
    cut = node("Reshape", ["half", "fives"], ["out"])
    proto.graph.initializer.append(numpy_helper.from_array(np.array([-1, 5]), "fives"))
    next(x for x in proto.graph.node[1].attribute if x.name == "then_branch").g.node[0].CopyFrom(cut)
    proto.graph.input[0].CopyFrom(value_info("x", X[None], [2]))
    report = armnn_cl.check(proto.SerializeToString())
    assert "(1, 2, 130)" in report.notes[0]
    assert "Reshape" in [layer.type for layer in report.layers]


def test_an_input_that_decides_a_shape_may_have_any_value():
    proto = model([node("Reshape", ["x", "shape"], ["y"])], {"x": X, "shape": np.array([3, 2])})
    executor = Executor(proto.SerializeToString(), ["CpuRef"])
    for shape in [(3, 2), (1, 6), (6, 1), (3, 2)]:
        assert_same(executor.run({"x": X, "shape": np.array(shape)}), {"y": X.reshape(shape)})
    with pytest.raises(InputError, match=r"cannot go on with the values \{'shape': \[4, 2\]\}"):
        executor.run({"x": X, "shape": np.array([4, 2])})


@given(limit=st.none() | st.integers(0, 6), start=st.integers(1, 200), constant=st.booleans())
def test_a_loop_ends_by_its_count_or_its_condition(limit, start, constant):
    """Doubles a number while it is below 100, and gathers each value."""
    nodes = [
        node("Add", ["v", "v"], ["twice"]),
        node("Less", ["twice", "top"], ["more"]),
        node("Neg", ["twice"], ["each"]),
    ]
    scalars = {"turn": np.int64(0), "going": np.True_, "v": np.float32(0)}
    body = graph(nodes, scalars, [])
    body.output.extend(
        value_info(name, like) for name, like in [("more", np.True_), ("twice", X[0, 0]), ("each", X[0, 0])]
    )
    feed, constants = {"x": np.array(start, np.float32)}, {"top": np.float32(100), "yes": np.True_}
    if limit is not None:
        (constants if constant else feed)["limit"] = np.array(limit)
    loop = node("Loop", ["" if limit is None else "limit", "yes", "x"], ["y", "all"], body=body)
    check_model(model([loop], feed, ["y", "all"], constants), feed)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("backwards", [0, 1])
def test_scan(axis, backwards):
    row = X.take(0, axis)
    body = graph(
        [node("Add", ["total", "row"], ["next"]), node("Neg", ["next"], ["each"])], {"total": row, "row": row}, []
    )
    body.output.extend([value_info("next", row), value_info("each", row)])
    options = {"scan_input_axes": [axis], "scan_input_directions": [backwards], "scan_output_axes": [1 - axis]}
    scan = node(
        "Scan", ["start", "x"], ["y", "all"], body=body, num_scan_inputs=1, scan_output_directions=[1], **options
    )
    check_model(model([scan], {"start": row, "x": X}, ["y", "all"]), {"start": row, "x": X}, BOTH)


def test_check_lists_every_unknown_operator_and_attribute_at_once():
    proto = branching(branch("Riddle"), branch("Mystery", domain="com.microsoft"))
    proto.graph.node[0].attribute.append(helper.make_attribute("shine", 1))
    proto.graph.node.append(node("Enigma", ["y"], ["z"]))
    proto.graph.output.append(onnx.ValueInfoProto(name="z"))
    refused = {
        layer.operation: layer.reasons[0]
        for layer in armnn_cl.check(proto.SerializeToString()).layers
        if not layer.backend
    }
    assert refused.keys() >= {"Mul", "Riddle", "com.microsoft.Mystery", "Enigma"}
    assert "unknown attribute shine" in refused["Mul"]
    with pytest.raises(UnsupportedError, match="Enigma"):
        Executor(proto.SerializeToString(), ["CpuRef"])


def test_a_stand_in_runs_an_unknown_operator():
    proto = model([node("Twice", ["x"], ["twice"], domain="com.microsoft"), node("Relu", ["twice"], ["y"])], {"x": X})
    executor = Executor(proto.SerializeToString(), ["CpuRef"], stand_ins={"com.microsoft.Twice": lambda x: 2 * x})
    assert_same(executor.run(X), {"y": np.maximum(2 * X, 0)})


@pytest.mark.parametrize(
    ("nodes", "opset", "error", "cause"),
    [
        ([node("Relu", ["x"], ["y"])], 0, UnsupportedError, "opset 0; must be from 1"),
        ([node("Relu", ["x"], ["y"])], 999, UnsupportedError, "opset 999"),
        ([node("Relu", ["nothing"], ["y"])], 17, ModelError, "nothing writes 'nothing'"),
        ([node("Relu", ["y"], ["z"]), node("Relu", ["z"], ["y"])], 17, ModelError, "form a cycle"),
        ([node("Softsign", ["x", ""], ["y"], name="soft")], 17, ModelError, "'soft'"),
        ([node("MatMul", ["x", "x"], ["y"], name="product")], 17, ModelError, "'product'"),
        ([node("Softmax", ["x"], ["y"], axis="last")], 17, ModelError, "axis"),
    ],
)
def test_a_bad_model_is_named(nodes, opset, error, cause):
    with pytest.raises(error, match=cause):
        armnn_cl.check(model(nodes, {"x": X}, opset=opset).SerializeToString())


def test_a_truncated_file_is_a_model_error():
    contents = scaled().SerializeToString()
    for length in range(len(contents) - 24):  # what is left out last is an opset that no node uses
        with pytest.raises(ModelError):
            armnn_cl.check(contents[:length])


def test_the_backend_runs_models_and_nodes():
    assert onnx_backend.supports_device("CPU")
    assert onnx_backend.run_model(scaled(), [X], backends=["CpuRef"])["y"][1, 2] == 2 * 605
    (result,) = onnx_backend.run_node(node("Abs", ["x"], ["y"]), [X], backends=["CpuRef"])
    np.testing.assert_array_equal(result, np.abs(X))
