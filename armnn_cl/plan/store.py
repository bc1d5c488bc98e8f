"""Keeps a model's plans and weights on disk, so that a later load needs no compiler.

Nothing here is trusted: each file is checked as it is read, and whatever is missing or damaged is compiled again.
Nothing that is stored is ever executed on the host.
"""

import contextlib
import functools
import hashlib
import itertools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import msgspec
import numpy as np
import xxhash

from armnn_cl.folders import data_folder
from armnn_cl.ir.tensor import Array
from armnn_cl.plan.catalog import Catalog, Variant
from armnn_cl.plan.files import CacheFile, key_of
from armnn_cl.plan.format import Constant, Plan

MAX_VARIANTS = 256  # of one model; more come only where an operator pins a size that keeps changing

Stored = TypeVar("Stored")
Fetch = Callable[[Constant, Array], None]  # fills an array of bytes with a constant


class LostConstantError(Exception):
    """The store no longer has a constant, or has it damaged. The plan that needs it is compiled again."""


@functools.cache
def code_fingerprint() -> str:
    """Return what stands for this copy of armnn_cl: its modules, its templates and its rules."""
    package, state = Path(__file__).parent.parent, hashlib.sha256()
    patterns = {package: "*.py", data_folder("kernels_cl"): "*.mako", data_folder("rules"): "*.toml"}
    for folder, pattern in patterns.items():
        for path in sorted(folder.rglob(pattern)):
            state.update(path.read_bytes())
    return state.hexdigest()


def bytes_of(array: Array) -> Array:
    """Return an array's contents as one row of bytes."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def digest_of(contents: Array) -> str:
    """Return the name and checksum of a constant's bytes."""
    return xxhash.xxh3_128_hexdigest(contents.data)


class PlanStore:
    """The stored plans of one model under one set of options. Without a `cache` it stores nothing."""

    def __init__(self, cache: Path | None, *identity: object) -> None:
        self._cache, self.key = cache, key_of(code_fingerprint() if cache else "", *identity)
        self.catalog = self._read(self.key, Catalog) or Catalog()
        self._lost: set[str] = set()  # keys of the packs and plans that were found missing or damaged

    def with_external_data(self, digests: Sequence[str]) -> "PlanStore":
        """Return the store for the same model with external data of these contents."""
        return PlanStore(self._cache, self.key, *digests)

    def save_catalog(self) -> None:
        """Write the catalog, with what other processes have added meanwhile. If two race, one loses only time."""
        own, other = self.catalog, self._read(self.key, Catalog) or Catalog()
        variants = {x.key: x for x in (*other.variants, *own.variants) if x.key not in self._lost}
        own.variants = list(variants.values())[-MAX_VARIANTS:]
        own.packs = {key: pack for key, pack in (other.packs | own.packs).items() if self._exists(key)}
        own.interface = own.interface or other.interface
        self._write(self.key, own)

    def read_plan(self, variant: Variant) -> Plan | None:
        """Return a stored plan, if it is whole."""
        if (plan := self._read(variant.key, Plan)) is None:
            self.forget(variant)
        return plan

    def forget(self, variant: Variant) -> None:
        """Stop offering a plan that cannot be used."""
        self._lost.add(variant.key)
        self.catalog.variants = [other for other in self.catalog.variants if other.key != variant.key]

    def add_plan(self, variant: Variant, plan: Plan) -> None:
        """Store a plan whose constants are stored."""
        reachable = variant.parent is None or any(x.key == variant.parent for x in self.catalog.variants)
        if reachable and self._write(variant.key, plan):
            self._lost.discard(variant.key)
            self.catalog.variants.append(variant)
            self.save_catalog()

    def has_constant(self, digest: str) -> bool:
        """Return whether a constant is listed as stored."""
        return any(digest in pack for pack in self.catalog.packs.values())

    def add_constants(self, contents: Mapping[str, Array]) -> bool:
        """Store the bytes of these digests as one file, and return whether that was possible."""
        if self._cache is None or not contents:
            return self._cache is not None
        key = key_of(*contents)
        *offsets, size = itertools.accumulate((array.size for array in contents.values()), initial=0)
        if not CacheFile(self._cache, "weights", key).write_unchecked([x.data for x in contents.values()], size):
            return False
        self._lost.discard(key)
        self.catalog.packs[key] = dict(zip(contents, offsets, strict=True))
        return True

    def fetch(self, constant: Constant, into: Array) -> None:
        """Read a constant into an array of bytes. It is copied, so that no later damage to the file can reach it."""
        for key, pack in list(self.catalog.packs.items()):
            if self._cache and constant.digest in pack:
                file = CacheFile(self._cache, "weights", key)
                with contextlib.suppress(OSError), file.path.open("rb") as stream:
                    stream.seek(pack[constant.digest])
                    if stream.readinto(into.data) == into.size and digest_of(into) == constant.digest:
                        if not pack[constant.digest]:
                            file.touch()
                        return
                self._lost.add(key)
                del self.catalog.packs[key]
        raise LostConstantError

    def _exists(self, pack: str) -> bool:
        return pack not in self._lost and bool(self._cache and CacheFile(self._cache, "weights", pack).path.exists())

    def _read(self, key: str, kind: type[Stored]) -> Stored | None:
        contents = CacheFile(self._cache, "plans", key).read() if self._cache else None
        with contextlib.suppress(msgspec.MsgspecError):
            return msgspec.msgpack.decode(contents, type=kind) if contents else None
        return None

    def _write(self, key: str, record: object) -> bool:
        try:  # MessagePack holds neither integers of over 64 bits nor names that are no Unicode
            return bool(self._cache and CacheFile(self._cache, "plans", key).write(msgspec.msgpack.encode(record)))
        except (OverflowError, UnicodeError, TypeError):
            return False
