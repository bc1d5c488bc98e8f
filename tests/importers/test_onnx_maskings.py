"""What PyTorch exports for `y[mask] = f(x[mask])` and `x[:, a:b] = y`, and the tensors of one value around them."""

import numpy as np
import pytest
from onnx import parser

from armnn_cl import Executor, InputError
from tests.helpers.harness import assert_same
from tests.helpers.onnx_models import onnx_runtime

CONSTANTS = """int64 i0 = {0}, int64 i1 = {1}, int64[1] v0 = {0}, int64[1] v1 = {1}, int64[1] last = {-1},
    int64[1] lowest = {-9999999999}, int64[2] column = {-1, 1}, float zero = {0}, float two = {2},
    float[4, 2] w = {1, 2, 3, 4, 5, 6, 7, 8}"""
# x[:, :, 0] > 0 picks rows of four numbers, from which a body makes one number for each.
MASKING = """
    first = Gather<axis = 2>(x, i0)  mask = Greater(first, zero)
    found = NonZero(mask)  places = Transpose<perm = [1, 0]>(found)  rows = GatherND(x, places)
    {body}
    shape = Shape(first)  whole = Expand(mask, shape)  again = NonZero(whole)  goals = Transpose<perm = [1, 0]>(again)
    goal_shape = Shape(goals)  count = Gather(goal_shape, v0)  flat = Reshape(z, last)  used = Slice(flat, v0, count)
    y = ScatterND(first, goals, used)"""
TOTAL = "z = ReduceSum<keepdims = 0>(t, v1)"
COUNT = "own = Shape(rows)  n = Gather(own, i0)"
PICK = "lead = Slice(rows, v0, v1, v1)  index = Cast<to = 7>(lead)"
APART = {
    "softmax": f"s = Softmax(rows)  t = CumSum(s, i1)  {TOTAL}",
    "product": f"t = MatMul(rows, w)  {TOTAL}",
    "transposed": "t = Transpose(rows)  z = ReduceMax<axes = [0]>(t)",
    "indices that other rows break": f"{PICK}  z = GatherElements<axis = 1>(rows, index)",
    "divisors that other rows break": """lead = Slice(rows, v0, v1, v1)  kept = Relu(lead)  up = Ceil(kept)
        d = Cast<to = 7>(up)  q = Div(d, d)  z = Cast<to = 1>(q)""",
    "assignment": f"""{COUNT}  r = Range(i0, n, i1)  c = Reshape(r, column)  size = Shape(c)  e = Expand(v1, size)
        grid = Concat<axis = 1>(c, e)  other = Gather<axis = 1>(rows, i0)  t = ScatterND(rows, grid, other)  {TOTAL}""",
}
MIXING = {
    "softmax": f"t = Softmax<axis = 0>(rows)  {TOTAL}",
    "running sum": f"t = CumSum(rows, i0)  {TOTAL}",
    "mean": f"m = ReduceMean<axes = [0]>(rows)  t = Sub(rows, m)  {TOTAL}",
    "reversal": f"t = Slice(rows, last, lowest, v0, last)  {TOTAL}",
    "count": f"{COUNT}  f = Cast<to = 1>(n)  t = Div(rows, f)  {TOTAL}",
    "test of the count": f"{COUNT}  many = Greater(n, i1)  f = Where(many, two, zero)  t = Mul(rows, f)  {TOTAL}",
    "position": f"{COUNT}  r = Range(i0, n, i1)  z = Cast<to = 1>(r)",
    "places": f"t = Cast<to = 1>(places)  {TOTAL}",
    "reshaping": f"own = Shape(rows)  turned = Transpose(rows)  t = Reshape(turned, own)  {TOTAL}",
    "each with each": f"turned = Transpose(rows)  t = MatMul(rows, turned)  {TOTAL}",
}


def written(body, shape="b, n, 4"):
    head = '<ir_version: 9, opset_import: ["" : 17]>'
    return parser.parse_model(f"{head} g (float[{shape}] x) => (y) <{CONSTANTS}> {{ {body} }}")


def drawn(*shape, share=0.5):
    """The rows that the mask leaves out begin with a number that is no index."""
    generator = np.random.default_rng(shape)
    x = generator.uniform(0.1, 3.9, (*shape, 4)).astype(np.float32)
    x[..., 0][np.argsort(generator.random(shape), None).reshape(shape) >= share * np.prod(shape)] = -99
    return {"x": x}


def layer_types(proto, feeds, backend="CpuRef"):
    with Executor(proto.SerializeToString(), [backend]) as executor:
        for feed in feeds:
            assert_same(executor.run(feed), onnx_runtime(proto, feed))
        return {layer.type for layer in executor.report.layers}


@pytest.mark.parametrize("body", APART.values(), ids=APART)
@pytest.mark.parametrize("shape", ["b, n, 4", "2, 5, 4"])
def test_work_on_each_row_becomes_a_selection(body, shape):
    feeds = [drawn(2, 5, share=share) for share in (0.5, 0.1, 1)] + [drawn(1, 9), drawn(1, 1)] * ("b" in shape)
    assert not layer_types(written(MASKING.format(body=body), shape), feeds) & {"NonZero", "GatherNd", "ScatterNd"}


@pytest.mark.parametrize("body", MIXING.values(), ids=MIXING)
def test_work_across_rows_stays_as_it_is(body):
    feeds = [drawn(2, 5), drawn(2, 5, share=0.1), drawn(1, 9)]
    assert "NonZero" in layer_types(written(MASKING.format(body=body)), feeds)


def test_only_a_picked_row_can_have_a_bad_index():
    proto = written(MASKING.format(body=APART["indices that other rows break"]))
    layer_types(proto, [drawn(2, 5), drawn(1, 9), drawn(2, 5, share=0)], "GpuAcc")
    with pytest.raises(InputError, match="outside its axis"):
        Executor(proto.SerializeToString(), ["GpuAcc"]).run(np.full((1, 3, 4), 4, np.float32))


def test_a_scatter_by_another_mask_stays_as_it_is():
    text = MASKING.format(body=APART["product"]).replace("Expand(mask, shape)", "Slice(mask, last, lowest, v1, last)")
    assert "NonZero" in layer_types(written(text), [drawn(2, 5)])


@pytest.mark.parametrize("shape", ["n, 4", "5, 4"])
@pytest.mark.parametrize(
    ("columns", "is_range"),
    [
        ("0", True),
        ("-1", True),
        ("1, 2", True),
        ("0, 1, 2, 3", True),
        ("2, 1", False),
        ("0, 2", False),
        ("-1, 0", False),
    ],
)
def test_an_assignment_to_a_range_is_a_concatenation(shape, columns, is_range):
    proto = written(
        f"""picks = Constant<value_ints = [{columns}]>()  old = Gather<axis = 1>(x, picks)  new = Neg(old)
        size = Shape(new)  n = Gather(size, i0)  r = Range(i0, n, i1)  c = Reshape(r, column)
        down = Expand(c, size)  across = Expand(picks, size)  a = Unsqueeze(down, last)  b = Unsqueeze(across, last)
        grid = Concat<axis = -1>(a, b)  y = ScatterND(x, grid, new)""",
        shape,
    )
    assert ("ScatterNd" not in layer_types(proto, [drawn(5), drawn(1)][: 1 + ("n" in shape)])) == is_range


def test_tensors_of_one_value_are_never_made():
    proto = written("""size = Shape(x)  zeros = ConstantOfShape(size)  ones = Exp(zeros)  a = Add(zeros, x)
        b = Mul(a, ones)  c = Div(ones, b)  d = Sub(zeros, c)  y = Add(d, ones)""")
    feed = drawn(2, 5)
    with Executor(proto.SerializeToString(), ["CpuRef"]) as executor:
        assert_same(executor.run(feed), onnx_runtime(proto, feed))
        assert [layer.operation for layer in executor.report.layers] == ["Div", "Sub", "Add"]
        assert not executor._plans.latest[0].plan.size_nodes
