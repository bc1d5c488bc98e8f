"""A kept cache is read, extended and updated where it lies, and each of its values stays as it was made."""

import gc
import pickle
import weakref

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from hypothesis import given, settings
from hypothesis import strategies as st

from armnn_cl import Executor, InputError
from armnn_cl.runtime.opencl.kept import KeptBuffer
from armnn_cl.runtime.opencl.memory import DeviceMemory
from armnn_cl.runtime.opencl.pocl.memory import SharedMemory
from armnn_cl.runtime.values import contents_of, wrapped
from tests.helpers.cases.drawing import F32, I32, Draw
from tests.helpers.decoders import DEPTH, HEADS, WORDS, Builder, caches_of, empty_past, llama, step_feed
from tests.helpers.harness import HALF_ERROR, assert_same
from tests.helpers.onnx_models import onnx_runtime
from tests.helpers.state import invoke

TARGETS = ["cpu", "mali-g610"]


@pytest.fixture
def copied(monkeypatch):
    """The size of each tensor that is copied into a plan or out of it, be that from the host or within the device."""
    sizes = []

    def spy_on(owner, name, size):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given: sizes.append(size(*given)) or original(*given))

    for memory in (DeviceMemory, SharedMemory):
        for name in ("upload", "download", "keep"):
            spy_on(memory, name, lambda self, _, tensor, *rest: np.prod(self._plan.shape(tensor, self._numbers)))
    spy_on(KeptBuffer, "download", lambda self, shape, dtype: np.prod(shape))
    return sizes


class Decoder:
    def __init__(self, proto, **options):
        self.proto, self.caches = proto, caches_of(proto)
        self.executor = Executor(proto.SerializeToString(), ["GpuAcc"], **options)

    def step(self, ids, past, keep=True):
        """Return the logits and the next past."""
        outputs = self.executor.run(step_feed(self.proto, ids, past), keep=self.caches if keep else ())
        return outputs["logits"], {past: outputs[present] for present, past in self.caches.items()}

    def checked_step(self, ids, past, keep=True, **tolerance):
        right = onnx_runtime(self.proto, step_feed(self.proto, ids, on_host(past)))
        logits, present = self.step(ids, past, keep)
        ours = {"logits": logits} | {name: np.asarray(present[past]) for name, past in self.caches.items()}
        assert_same(ours, right, **tolerance)
        return present


def on_host(values):
    return {name: np.asarray(value) for name, value in values.items()}


@pytest.fixture(scope="module", params=TARGETS)
def decoder(request):
    return Decoder(llama(layers=1), target=request.param)


@settings(max_examples=6)
@given(st.lists(st.tuples(st.sampled_from([-1, -1, -1, -2, 0]), st.sampled_from([1, 1, 3]), st.booleans()), min_size=8))
def test_any_past_can_go_on_and_no_value_changes(decoder, steps):
    pasts = [empty_past(decoder.proto, length=2)]
    copies = [on_host(pasts[0])]
    for token, (chosen, count, keep) in enumerate(steps):
        pasts.append(decoder.checked_step([token % WORDS] * count, pasts[chosen % len(pasts)], keep or token % 2))
        copies.append(on_host(pasts[-1]))
    for past, copy in zip(pasts, copies, strict=True):
        assert_same(on_host(past), copy, error=0)


def test_the_token_at_position_1000_copies_no_part_of_the_cache(decoder, copied):
    _, past = decoder.step([5], empty_past(decoder.proto, length=999))
    copied.clear()
    _, present = decoder.step([7], past)
    assert max(copied) == 1001  # the mask
    assert all(contents_of(present[name]).block is contents_of(past[name]).block for name in past)
    decoder.checked_step([9], present)


def test_a_cache_moves_only_a_few_times_as_it_grows(decoder):
    past, moves = empty_past(decoder.proto, length=2), 0
    for token in range(60):
        before, (_, past) = past, decoder.step([token], past)
        name = next(iter(past))
        moves += not token or contents_of(past[name]).block is not contents_of(before[name]).block
    assert moves <= 5


def test_a_failed_run_leaves_the_cache_and_its_room(decoder):
    _, past = decoder.step([5], empty_past(decoder.proto, length=9))
    with pytest.raises(InputError):
        decoder.step([WORDS], past)
    gc.collect()
    present = decoder.checked_step([7], past)
    assert all(contents_of(present[name]).block is contents_of(past[name]).block for name in past)


def test_one_value_can_be_the_past_of_two_caches(decoder):
    _, past = decoder.step([5], empty_past(decoder.proto, length=9))
    decoder.checked_step([7], dict.fromkeys(past, next(iter(past.values()))))


def test_a_grown_cache_serves_any_model_pickles_and_is_freed(decoder):
    _, past = decoder.step([5], empty_past(decoder.proto, length=9))
    kept, add = past.popitem()[1], Builder()
    add.output("y", add("Neg", add.input("x", ["a", "b", "c", DEPTH])))
    for target in TARGETS:
        result = Executor(add.model().SerializeToString(), target=target).run(kept)["y"]
        assert np.array_equal(result, -np.asarray(kept))
    assert np.array_equal(pickle.loads(pickle.dumps(kept)), kept)
    block = weakref.ref(contents_of(kept).block)
    del kept
    assert block() is None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "form", "batch"),
    [
        ("mali-g610", {}, 2),
        ("mali-g610", {"grouped": True}, 1),
        ("cpu", {"grouped": True, "interleaved": 1}, 1),
        ("generic", {"grouped": True, "dtype": np.float16}, 1),
    ],
)
def test_a_prompt_and_its_tokens(target, form, batch, copied):
    decoder = Decoder(llama(layers=1, **form), target=target)
    tolerance = {"error": HALF_ERROR} if "dtype" in form else {}
    ids = np.random.default_rng(0).integers(0, WORDS, (batch, 12))
    past = decoder.checked_step(ids[:, :9], empty_past(decoder.proto, batch), **tolerance)
    for index in (9, 10):
        past = decoder.checked_step(ids[:, index : index + 1], past, **tolerance)
    copied.clear()
    decoder.step(ids[:, 11:], past)
    assert max(copied) == batch * WORDS


@pytest.mark.parametrize("target", TARGETS)
def test_keys_that_do_not_change_are_copied_at_most_once(target, copied):
    add = Builder()
    heard = [add.input(name, [1, HEADS, "frames", DEPTH]) for name in ("keys", "values")]
    add.output("y", add.attention(add.input("x", [1, HEADS, 1, DEPTH]), *heard))
    feed = {"x": add.noise(1, HEADS, 1, DEPTH)} | {name: add.noise(1, HEADS, 50, DEPTH) for name in heard}
    right, executor = (
        onnx_runtime(add.model(), feed),
        Executor(add.model().SerializeToString(), ["GpuAcc"], target=target),
    )
    shifted = np.empty(feed["keys"].size + 1, np.float32)[1:].reshape(feed["keys"].shape)  # at no vector's boundary
    shifted[...] = feed["keys"]
    assert_same(executor.run(feed | {"keys": shifted, "values": np.asfortranarray(feed["values"])}), right)

    encoder = Builder()
    encoder.output("y", encoder("Neg", encoder.input("x", feed["keys"].shape)))
    feed["keys"] = Executor(encoder.model().SerializeToString(), target=target).run(-feed["keys"], keep=["y"])["y"]
    feed["values"] = wrapped(feed["values"])  # as it comes from a pickle
    copied.clear()
    for _ in range(3):
        assert_same(executor.run(feed), right)
    assert copied.count(shifted.size) <= 1


@pytest.fixture(scope="module", params=TARGETS)
def updater(request):
    add = Builder()
    operands = add.input("past", [40, 22]), add.input("rows", ["count", 1], np.int64), add.input("new", ["count", 22])
    add.output("present", add("ScatterND", *operands))
    return Executor(add.model().SerializeToString(), ["GpuAcc"], target=request.param)


def updated(updater, past, rows, seed=0):
    """Return a kept value, and what it should hold."""
    new, right = np.random.default_rng(seed).normal(size=(len(rows), 22)).astype(np.float32), past[1].copy()
    outputs = updater.run({"past": past[0], "rows": np.array(rows)[:, None], "new": new}, keep=["present"])
    right[rows] = new
    return outputs["present"], right


@settings(max_examples=25)
@given(st.integers(0, 2**32))
def test_updates_of_any_value_leave_the_others_as_they_were(updater, seed):
    random = np.random.default_rng(seed)
    values = [(np.zeros((40, 22), np.float32),) * 2]
    for step in range(25):
        chosen = -1 if random.random() < 0.7 else random.integers(len(values))
        rows = random.integers(-3, 6, 3 if random.random() < 0.9 else 5)  # they often repeat
        if random.random() < 0.1:
            with pytest.raises(InputError):
                updated(updater, values[chosen], [*rows[1:], 40])
        values.append(updated(updater, values[chosen], rows, step))
        values = [x for x in values[:-1] if random.random() < 0.3] + values[-1:]
        assert all(np.array_equal(*pair) for pair in values)


def test_an_update_does_not_copy_the_rest(updater, copied):
    value = (np.zeros((40, 22), np.float32),) * 2
    for step in range(9):
        if step == 2:
            copied.clear()
        value = updated(updater, value, [step, 30 - step], step)
    assert max(copied) == 2 * 22
    assert np.array_equal(*value)


def attention_to_a_variable(shape, axis):
    """A TFLite model that writes a word's row into a variable, at a place along one axis, and multiplies by it."""
    draw = Draw()

    def apply(name, *inputs, kind=None):
        return draw.operator(name, list(inputs), [draw.tensor((), F32)], kind)

    def handle():
        resource = draw.tensor((), F32)
        draw.graph.tensors[resource].type = schema.TensorType.RESOURCE
        return draw.operator("VAR_HANDLE", [], [resource], "VarHandle", container="", sharedName="cache")

    random, row = np.random.default_rng(0), [1 if index == axis else size for index, size in enumerate(shape)]
    with draw.subgraph() as start:
        draw.operator("ASSIGN_VARIABLE", [handle(), draw.constant(random.normal(size=shape), F32)], [])
    draw.operator("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=start)
    table, word = draw.constant(random.normal(size=(WORDS, *row[1:])), F32), draw.input((1,), I32, name="word")
    past, new = apply("READ_VARIABLE", handle()), apply("GATHER", table, word, kind="Gather")
    present = apply("DYNAMIC_UPDATE_SLICE", past, new, draw.input((4,), I32, name="at"))
    draw.operator("ASSIGN_VARIABLE", [handle(), present], [])
    return draw.finish(apply("BATCH_MATMUL", present, draw.input((shape[-1], 1), F32, name="x"), kind="BatchMatMul"))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("shape", "axis"), [((1, 40, 2, DEPTH), 1), ((1, 2, 40, DEPTH), 2), ((1, 2, DEPTH, 40), 3)])
def test_a_variable_is_updated_where_it_lies(target, shape, axis, copied):
    contents = attention_to_a_variable(shape, axis)
    interpreter = Interpreter(model_content=contents, experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    interpreter.allocate_tensors()
    executor, x = Executor(contents, ["GpuAcc"], target=target), np.ones((shape[-1], 1), F32)

    def feed(word, place):
        return {"word": np.int32([word]), "at": np.int32(place * (np.arange(4) == axis)), "x": x}

    def step(word, place):
        assert_same(executor.run(feed(word, place)), right := invoke(interpreter, feed(word, place)))
        return right

    first = step(0, 0)
    step(1, 1)
    copied.clear()
    for word, place in enumerate([2, 3, 3, 39, 50, -1, 4]):  # a place is clamped
        step(word + 2, place)
    assert max(copied) < np.prod(shape) // 8
    with pytest.raises(InputError):
        executor.run(feed(WORDS, 7))
    step(20, 8)
    executor.profile(feed(21, 9), runs=1)
    step(22, 10)
    step(23, 11)
    executor.reset_state()
    assert_same(executor.run(feed(0, 0)), first)
