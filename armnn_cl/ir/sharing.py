"""Lets the networks of one model, which differ only in their sizes, share what is made from its constants."""

import hashlib
import weakref
from collections.abc import Callable, Hashable
from typing import TypeVar, cast

import numpy as np

from armnn_cl.ir.tensor import Array

SHARED_BYTES = 1 << 14  # a smaller array is quicker made again than found

Result = TypeVar("Result")
_Record = tuple[Hashable, dict[Hashable, object]]  # a name that no other contents have, and what was measured
_records: dict[int, _Record] = {}  # by the id of an array that owns its memory
_made: weakref.WeakValueDictionary[Hashable, Array] = weakref.WeakValueDictionary()


def shared(key: Hashable, make: Callable[[], Array]) -> Array:
    """The array that was made for this key, if anything still holds it; else a new one."""
    if (array := _made.get(key)) is None:
        array = _made[key] = make()
        if array.base is None:  # if it must be made again, what was made from it is still found
            _record(array, key)
    return array


def identity(constant: Array) -> Hashable:
    """The same for all like views of the same memory, without reading it."""
    owner = _owner(constant)
    offset = constant.ctypes.data - owner.ctypes.data
    return _record(owner)[0], offset, constant.shape, constant.strides, constant.dtype


def measured(measure: Callable[[Array], Result], constant: Array) -> Result:
    """`measure(constant)`, for which a large array is read only once."""
    if constant.nbytes < SHARED_BYTES:
        return measure(constant)
    known, key = _record(_owner(constant))[1], (measure, identity(constant))
    if key not in known:
        known[key] = measure(constant)
    return cast(Result, known[key])


def digest(constant: Array) -> Hashable:
    """What stands for an array's contents."""
    return measured(_digest, constant)


def _digest(constant: Array) -> Hashable:
    turned = constant.flags.f_contiguous
    stored = constant.T if turned else np.ascontiguousarray(constant)
    return constant.shape, constant.dtype, turned, hashlib.sha256(stored.reshape(-1).view(np.uint8).data).digest()


def _owner(array: Array) -> Array:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def _record(owner: Array, name: Hashable = None) -> _Record:
    if id(owner) not in _records:
        _records[id(owner)] = name or object(), {}
        weakref.finalize(owner, _records.pop, id(owner), None)
    return _records[id(owner)]
