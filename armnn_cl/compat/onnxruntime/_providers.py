"""Reads ONNX Runtime's `providers` and `provider_options`, of which only GpuAcc's options choose anything."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from armnn_cl.errors import InputError

GPU_PROVIDER, CPU_PROVIDER = "GpuAccExecutionProvider", "CPUExecutionProvider"
_OPTIONS = ("precision", "device", "target", "backends", "cache_dir", "tuning_file")


def gpu_options(providers: Any, options: Any, strict: bool) -> dict[str, str]:
    """Return the options for GpuAcc's provider, as text. With `strict`, refuse malformed arguments."""
    if providers is None:
        return {}
    if strict:
        _require_form(providers, options)
    entries = _listed(providers.items() if isinstance(providers, Mapping) else providers)
    found: dict[str, str] = {}
    for entry in (entries, *entries, *zip(entries, _listed(options), strict=False)):
        match entry:
            case (str(name), Mapping() as given) if name == GPU_PROVIDER:
                found |= {key: _text(value) for key, value in given.items() if value is not None}
    if unknown := [key for key in found if key not in _OPTIONS]:
        listed = ", ".join(_OPTIONS)
        raise InputError(f"{GPU_PROVIDER} has no option {unknown[0]!r}; choose from {listed}, or use executor_options")
    return found


def _text(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def _listed(items: Any) -> list[Any]:
    return list(items) if isinstance(items, Iterable) and not isinstance(items, str | Mapping) else [items]


def _require_form(providers: Any, options: Any) -> None:
    if isinstance(providers, str) or not isinstance(providers, Sequence):
        raise InputError(f"providers is {providers!r}; must be a list")
    if not isinstance(options, Sequence | None):
        raise InputError(f"provider_options is {options!r}; must be a list")
    if options is not None and len(options) != len(providers):
        raise InputError(f"there are {len(providers)} providers, but {len(options)} provider_options")
    for entry in providers if options is None else zip(providers, options, strict=True):
        match entry:
            case str() | (str(), Mapping()):
                pass
            case _:
                raise InputError(f"a provider is {entry!r}; must be a name, or a name and a dict of options")
