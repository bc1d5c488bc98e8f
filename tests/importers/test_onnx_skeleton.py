"""Large weights stay in the file while protobuf parses the rest."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from armnn_cl import Executor, ModelError
from armnn_cl.importers.onnx.skeleton import LARGE_BYTES, skeleton
from tests.helpers.onnx_models import model, node

WEIGHTS = {name: np.arange(LARGE_BYTES // 4, dtype=np.float32) * factor for name, factor in (("a", 1), ("b", -3))}
FEED = {"x": np.ones(LARGE_BYTES // 4, np.float32)}
PROTO = model([node("Add", ["x", "a"], ["sum"]), node("Mul", ["sum", "b"], ["y"])], FEED, constants=WEIGHTS)


@pytest.mark.parametrize("held_bytes", [0, 1 << 30])
def test_weights_are_read_from_where_they_lie(tmp_path, monkeypatch, held_bytes):
    monkeypatch.setattr("armnn_cl.model_file.HELD_BYTES", held_bytes)
    (path := tmp_path / "m.onnx").write_bytes(PROTO.SerializeToString())
    assert len(skeleton(path.read_bytes())) < 1000
    assert np.array_equal(Executor(path, ["CpuRef"]).run(FEED)["y"], (1 + WEIGHTS["a"]) * WEIGHTS["b"])


@given(st.integers(1, 2 * LARGE_BYTES))
def test_a_truncated_file_is_refused(length):
    with pytest.raises(ModelError):
        Executor(PROTO.SerializeToString()[:length], ["CpuRef"])
