"""The state of an executor's random generator: two words of key, and how many stages have drawn from it."""

import os

import numpy as np

from armnn_cl.ir.tensor import Array, DataType, TensorInfo

GENERATOR = "<random generator>"  # its name among a network's states
GENERATOR_INFO = TensorInfo((3,), DataType.Signed32)


def first_state(seed: int | None) -> Array:
    """Return the state that a seed stands for. Without one, the operating system gives the key."""
    key: Array
    if seed is None:  # every executor comes here, and importing numpy.random would slow a warm start
        key = np.frombuffer(os.urandom(8), np.uint32)
    else:
        key = np.random.SeedSequence(seed).generate_state(2, np.uint32)
    return np.array([*key, 0], np.uint32).view(np.int32)


def next_state(state: Array) -> Array:
    """Return the state behind a stage that has drawn from this one."""
    return np.asarray(state + np.array([0, 0, 1], np.int32))
