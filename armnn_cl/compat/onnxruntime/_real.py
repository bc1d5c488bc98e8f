"""A session of the real ONNX Runtime, which takes the front's options and values."""

import contextlib
import dataclasses
from collections.abc import Collection, Mapping
from typing import Any

from armnn_cl.compat.onnxruntime._binding import OrtValue
from armnn_cl.compat.onnxruntime._globals import process_options
from armnn_cl.compat.onnxruntime._options import RunOptions, SessionOptions
from armnn_cl.compat.onnxruntime._providers import CPU_PROVIDER, GPU_PROVIDER
from armnn_cl.ir.interface import Interface, ModelMetadata, NodeArg


class RealSession:
    """Runs a model that the front has refused. `names` are what the real package defines."""

    def __init__(
        self, names: Mapping[str, Any], source: str | bytes, options: Any, providers: Any, provider_options: Any
    ) -> None:
        self._names = names
        self._values: list[Any] = []  # ONNX Runtime reads initializers from memory that it does not own
        if "seed" in process_options:
            names["set_seed"](process_options["seed"] % 2**63)
        own = self._session_options(options) if isinstance(options, SessionOptions) else options
        self.session = session = names["InferenceSession"](source, own, *_without_gpu(providers, provider_options))
        sides = session.get_inputs(), session.get_outputs(), session.get_overridable_initializers()
        inputs, outputs, defaults = ([_copied(NodeArg, arg) for arg in side] for side in sides)
        self.interface = Interface(inputs, outputs, defaults, _copied(ModelMetadata, session.get_modelmeta()))

    def run(self, names: Collection[str], feed: Mapping[str, Any], options: Any) -> dict[str, Any]:
        """Return the named outputs."""
        arrays = {name: value.numpy() if isinstance(value, OrtValue) else value for name, value in feed.items()}
        if isinstance(options, RunOptions):
            options = _filled(self._names["RunOptions"](), options, "add_run_config_entry")
        return dict(zip(names, self.session.run(list(names), arrays, options), strict=True))

    def set_providers(self, providers: Any, provider_options: Any) -> None:
        """Choose among the real package's providers."""
        self.session.set_providers(*_without_gpu(providers, provider_options))

    def _session_options(self, ours: SessionOptions) -> Any:
        real = _filled(self._names["SessionOptions"](), ours, "add_session_config_entry")
        for library in ours._libraries:
            real.register_custom_ops_library(library)
        for name, size in ours._named_sizes.items():
            real.add_free_dimension_override_by_name(name, size)
        for name, size in ours._denoted_sizes.items():
            real.add_free_dimension_override_by_denotation(name, size)
        for name, value in ours._initializers.items():
            real.add_initializer(name, self._value(value))
        if external := ours._external_initializers:
            real.add_external_initializers(list(external), list(map(self._value, external.values())))
        if files := dict(ours._files):
            self._values.append(files)
            contents = list(files.values())
            real.add_external_initializers_from_files_in_memory(list(files), contents, list(map(len, contents)))
        return real

    def _value(self, ours: Any) -> Any:
        self._values.append(self._names["OrtValue"].ortvalue_from_numpy(ours.numpy()))
        return self._values[-1]


def _filled(real: Any, ours: SessionOptions | RunOptions, add_entry: str) -> Any:
    for field in dataclasses.fields(ours):
        if field.init and (value := getattr(ours, field.name)) != field.default:
            with contextlib.suppress(AttributeError):  # an older version lacks the setting
                setattr(real, field.name, type(getattr(real, field.name))(value))
    for key, text in ours._entries.items():
        getattr(real, add_entry)(key, text)
    for _, call in ours._real_calls:
        call(real)
    return real


def _copied(kind: Any, real: Any) -> Any:
    return kind(**{field.name: getattr(real, field.name) for field in dataclasses.fields(kind)})


def _without_gpu(providers: Any, options: Any) -> tuple[Any, Any]:
    if not isinstance(providers, list | tuple) or (options and len(options) != len(providers)):
        return providers, options  # the real package has its own answer to these
    named = [entry[0] if isinstance(entry, list | tuple) and entry else entry for entry in providers]
    if not (kept := [index for index, name in enumerate(named) if name != GPU_PROVIDER]):
        return [CPU_PROVIDER], None
    return [providers[index] for index in kept], [options[index] for index in kept] if options else None
