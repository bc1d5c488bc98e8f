"""Whatever happens to a cache that grows or is updated in place, each value that somebody holds stays as it was."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from armnn_cl import DeviceError, Executor, InputError
from armnn_cl.runtime.opencl import program
from armnn_cl.runtime.values import contents_of
from tests.helpers.decoders import DEPTH, GROUPS, Builder
from tests.helpers.harness import assert_same

WORDS, ROWS = 50, 12
TABLE = np.random.default_rng(0).normal(size=(WORDS, GROUPS, DEPTH)).astype(np.float32)


def model():
    """Each word's row of the table is appended to `keys`, and written into `slots`. `seen` attends to the keys."""
    add = Builder()
    rows = add("Gather", TABLE, add.input("words", ["new"], np.int64))
    new = add("Unsqueeze", add("Transpose", rows, perm=[1, 0, 2]), [0])
    keys = add("Concat", add.input("past_keys", [1, GROUPS, "past", DEPTH]), new, axis=2)
    weights = add("Softmax", add("MatMul", new, add("Transpose", keys, perm=[0, 1, 3, 2])))
    slots = add.input("past_slots", [ROWS, GROUPS, DEPTH]), add.input("places", ["new", 1], np.int64)
    add.output("keys", keys)
    add.output("slots", add("ScatterND", *slots, rows))
    add.output("seen", add("MatMul", weights, keys))
    return add.model().SerializeToString()


class Past:
    """Both caches as a run gave them, and what they must hold."""

    def __init__(self, values=None, rights=None):
        empty = {"keys": np.zeros((1, GROUPS, 0, DEPTH), "f"), "slots": np.zeros((ROWS, GROUPS, DEPTH), "f")}
        self.values, self.rights = values or empty, rights or empty

    def feed(self, words, places):
        return {"words": words, "places": places[:, None]} | {f"past_{name}": x for name, x in self.values.items()}

    def after(self, executor, words, places, keep=("keys", "slots")):
        outputs = executor.run(self.feed(words, places), keep=keep)
        new, slots = TABLE[words].transpose(1, 0, 2)[None], self.rights["slots"].copy()
        keys, slots[places] = np.concatenate([self.rights["keys"], new], 2), TABLE[words]
        weights = np.exp(new.astype(float) @ keys.swapaxes(2, 3))
        assert_same({"": outputs.pop("seen")}, {"": (weights / weights.sum(3, keepdims=True) @ keys).astype("f")})
        return Past(outputs, {"keys": keys, "slots": slots})

    def is_intact(self):
        return all(np.array_equal(self.values[name], right) for name, right in self.rights.items())

    def block(self, name):
        return contents_of(self.values[name]).block


@pytest.fixture(scope="module")
def executors():
    return {x: [Executor(model(), ["GpuAcc"], target=x) for _ in range(2)] for x in ("cpu", "mali-g610")}


@contextlib.contextmanager
def failing_behind_its_kernels(error):
    def fail(queue, events):
        raise error()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(program, "finish", fail)
        yield


@pytest.mark.parametrize("target", ["cpu", "mali-g610"])
def test_pasts_are_branched_and_dropped_while_runs_fail(executors, target):
    random, pasts, errors, in_place = np.random.default_rng(0), [Past()], [], 0
    everyone = [*executors["cpu"], *executors["mali-g610"]]
    for _ in range(600):
        executor = executors[target][0] if random.random() < 0.85 else everyone[random.integers(4)]
        past = pasts[-1 if random.random() < 0.7 else random.integers(len(pasts))]
        count = 1 if random.random() < 0.85 else 3
        words, places = random.integers(WORDS, size=count), random.integers(ROWS, size=count)
        if (event := random.integers(25)) < 2:
            with pytest.raises(InputError) as caught:
                past.after(executor, words + WORDS * event, places + ROWS * (1 - event))
            errors = [caught] if random.random() < 0.5 else []  # a traceback holds what the run had claimed
        elif event < 4:
            error = KeyboardInterrupt if event == 2 else DeviceError
            with failing_behind_its_kernels(error), pytest.raises(error):
                past.after(executor, words, places)
        elif event == 4:
            executor.profile(past.feed(words, places), runs=1)
        else:
            keep = [name for name in past.values if random.random() < 0.95]
            pasts.append(past.after(executor, words, places, keep))
            with contextlib.suppress(AttributeError):  # an array has no block
                in_place += pasts[-1].block("keys") is past.block("keys")
        assert all(past.is_intact() for past in pasts)
        del past
        pasts = [x for x in pasts[:-1] if random.random() < 0.4] + pasts[-1:] * (random.random() < 0.95) or [Past()]
    assert in_place > 100
    errors.clear()


@pytest.mark.parametrize("target", ["cpu", "mali-g610"])
def test_two_threads_go_on_from_the_same_past(executors, target):
    barrier, past = threading.Barrier(2, timeout=60), Past()

    def branch(number, past, turn):
        barrier.wait()
        return past.after(executors[target][number], np.array([2 * turn + number]), np.array([turn % ROWS]))

    with ThreadPoolExecutor(2) as pool:
        for turn in range(WORDS // 2):
            branches = list(pool.map(branch, (0, 1), (past, past), (turn, turn)))
            assert all(x.is_intact() for x in (past, *branches))
            past = branches[turn // 5 % 2]


@pytest.mark.parametrize("target", ["cpu", "mali-g610"])
def test_a_past_outlives_its_executor_and_goes_on_in_another(executors, target):
    past = Past()
    with Executor(model(), ["GpuAcc"], target=target) as executor:
        for word in range(5):
            past = past.after(executor, np.array([word]), np.array([word]))
    present = past.after(executors[target][0], np.array([9]), np.array([1]))
    assert present.block("keys") is past.block("keys")
    assert past.is_intact()
    assert present.is_intact()


def test_two_branches_do_not_both_rely_on_the_block_of_their_past(executors):
    def step(past, number):
        return past.after(executors["mali-g610"][0], np.array([number]), np.array([number]))

    root = step(Past(), 1)
    left, right, block = step(root, 2), step(root, 3), root.block("slots")
    del root
    assert step(left, 4).block("slots") is block  # which is free again, but no longer what `right` left behind
    assert step(right, 5).is_intact()
