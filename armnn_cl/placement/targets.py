"""Target profiles: the shape that kernels take on a kind of device, and that device's limits."""

import functools
import re
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from armnn_cl.errors import InputError
from armnn_cl.folders import data_folder
from armnn_cl.placement.toml import read_rules


class Tile(NamedTuple):
    """The results that one work-item holds in registers, and the inputs that it takes in one step."""

    rows: int
    vectors: int
    depth: int

    def label(self, width: int) -> str:
        """Return the rows, columns and depth as text, for vectors of this width."""
        return f"{self.rows}x{self.vectors * width}x{self.depth}"


@dataclass(frozen=True)
class Limits:
    """What a device cannot exceed."""

    group_size: int
    group_sides: tuple[int, int]
    local_bytes: int
    buffer_bytes: int
    image_sides: tuple[int, int]  # zero without images

    def within(self, other: "Limits") -> "Limits":
        """Return the limits that suit both."""
        return Limits(
            min(self.group_size, other.group_size),
            (min(self.group_sides[0], other.group_sides[0]), min(self.group_sides[1], other.group_sides[1])),
            min(self.local_bytes, other.local_bytes),
            min(self.buffer_bytes, other.buffer_bytes),
            (min(self.image_sides[0], other.image_sides[0]), min(self.image_sides[1], other.image_sides[1])),
        )


@dataclass(frozen=True)
class DeviceFacts:
    """What a driver says of a device."""

    name: str
    vendor: str
    is_cpu: bool
    compute_units: int
    vector_width: int
    limits: Limits


@dataclass(frozen=True)
class Target:
    """A profile of `rules/targets/`. `generic.toml` explains each field."""

    name: str
    vector_width: int
    compute_units: int
    busy_items: int
    warp: int
    registers: int
    group: tuple[int, int]
    other_groups: tuple[tuple[int, int], ...]
    declared_group: int
    group_work: int
    team: int
    launch_work: int
    byte_cost: int
    cache_bytes: int
    joins_launches: bool
    weight_images: bool
    staged_group: tuple[int, int]
    winograd_sides: tuple[int, ...]
    tiles: dict[str, tuple[Tile, ...]]
    limits: Limits
    guessed: bool = False  # whether this is only the nearest profile to a device that none names

    @property
    def serial(self) -> bool:
        """Return whether neighbouring work-items run one after another, as on a CPU."""
        return bool(self.group_work)


@functools.cache
def target_names() -> tuple[str, ...]:
    """Return every profile's name."""
    return tuple(sorted(path.stem for path in (data_folder("rules") / "targets").glob("*.toml")))


@functools.cache
def _profile(name: str) -> dict[str, Any]:
    if name not in target_names():
        raise InputError(f"there is no target {name!r}; the targets are {', '.join(target_names())}")
    return read_rules(f"targets/{name}")


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    return base | {key: base[key] | value if key in ("tiles", "limits") else value for key, value in changes.items()}


def _inherited(name: str) -> dict[str, Any]:
    profile = _profile(name)
    return _merged(_inherited(profile["like"]), profile) if "like" in profile else profile


@functools.cache
def load_target(name: str, vector_width: int = 0) -> Target:
    """Return a profile by name, in its variant for a CPU with vectors of this width if it has one."""
    fields = _inherited(name)
    fields = _merged(fields, fields.get("with_vector_width", {}).get(str(vector_width), {}))
    fields = {
        key: value for key, value in fields.items() if key not in ("like", "devices", "near", "with_vector_width")
    }
    tiles = {kind: tuple(Tile(*tile) for tile in listed) for kind, listed in fields.pop("tiles").items()}
    limits = Limits(**_tuples(fields.pop("limits")))
    return Target(name=name, tiles=tiles, limits=limits, **_tuples(fields))


def _tuples(fields: dict[str, Any]) -> dict[str, Any]:
    def frozen(value: Any) -> Any:
        return tuple(map(frozen, value)) if isinstance(value, list) else value

    return {key: frozen(value) for key, value in fields.items()}


def target_for(device: DeviceFacts, name: str | None = None) -> Target:
    """Return the device's own profile under its own limits, or a named profile kept within them."""
    vector_width = device.vector_width if device.is_cpu else 0
    own, guessed = ("cpu", False) if device.is_cpu else _recognize(f"{device.name} {device.vendor}")
    if name not in (None, own):
        target = load_target(str(name), vector_width)
        return replace(target, limits=target.limits.within(device.limits))
    target = load_target(own, vector_width)
    return replace(target, limits=device.limits, compute_units=device.compute_units, guessed=guessed)


def _recognize(description: str) -> tuple[str, bool]:
    for key in ("devices", "near"):
        for name in target_names():
            if key in _profile(name) and re.search(_profile(name)[key], description, re.IGNORECASE):
                return name, key == "near"
    return "generic", True
