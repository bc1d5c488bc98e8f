"""Puts the self-test's layers into a few networks, since each program costs a start of the driver's compiler."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from armnn_cl.compiler.driver import Compiler, Settings
from armnn_cl.errors import ModelError
from armnn_cl.importers import open_model
from armnn_cl.ir.graph import Network
from armnn_cl.ir.tensor import Array, DataType
from armnn_cl.model_file import ModelFile
from armnn_cl.placement.policy import BACKENDS, GPU, Policy
from armnn_cl.placement.rules import refusals, support_matrix
from armnn_cl.placement.targets import Target
from armnn_cl.plan.format import Plan
from armnn_cl.plan.observations import Observation
from armnn_cl.plan.refusals import template_of
from armnn_cl.selftest.networks import FEATURES, with_open_sizes
from armnn_cl.selftest.recipes import BASICS, BITS, COMMON, OTHERS, PRODUCTS, Recipe
from armnn_cl.selftest.sampling import Sampler

_EVERY = BASICS | PRODUCTS | COMMON | OTHERS
_MAIN_TYPES = {
    DataType.Float32: _EVERY,
    DataType.Float16: BASICS | PRODUCTS,
    DataType.QAsymmS8: BASICS | PRODUCTS | COMMON,
    DataType.QAsymmU8: BASICS | PRODUCTS,
}

Part = tuple[DataType, str, Recipe]


@dataclass(frozen=True)
class Round:
    """A model to compare with the reference on some feeds. `tuned` picks other kernels than the default ones."""

    title: str
    model: Network | ModelFile
    feeds: list[dict[str, Array]]
    precision: str = "fp32"
    tuned: Mapping[str, str] = field(default_factory=dict)

    def plans(self, target: Target, may_join: bool = False) -> Iterator[Plan]:
        """Yield the plan for each feed, which needs no device."""
        compiler = Compiler(open_model(self.model, None, ()), {}, Policy(BACKENDS, self.precision, {}, {}), target)
        for feed in self.feeds:
            history = [Observation({name: array.shape for name, array in feed.items()})]
            yield compiler.compile(history, [], Settings(tuned=self.tuned, may_join=may_join)).plan


def rounds(target: Target) -> list[Round]:
    """Return what the self-test runs for a target."""
    listed = [_round(kind.name, _accepted([kind], recipes, target)) for kind, recipes in _MAIN_TYPES.items()]
    taken = {name for types in support_matrix().values() for name in types[GPU]}
    rest = [kind for kind in DataType if kind.name in taken and kind not in _MAIN_TYPES]
    parts = [x for kind in rest for x in _accepted([kind], BASICS, target) or _accepted([kind], BITS, target)]
    listed.append(_round("Other data types", parts))
    listed.append(_round("Precision fp16", _accepted([DataType.Float32], PRODUCTS | COMMON, target), "fp16"))
    generator = np.random.default_rng(0)
    feeds = [{"x": generator.standard_normal((rows, FEATURES), np.float32)} for rows in (1, 3, 37)]
    listed.append(Round("Open sizes", ModelFile(with_open_sizes()), feeds))
    return listed + list(_other_candidates(target))


def _accepted(types: Iterable[DataType], recipes: Mapping[str, Recipe], target: Target) -> list[Part]:
    """Return the recipes that are valid for each type, and that GpuAcc's rules accept."""
    parts = []
    for part in ((kind, name, recipe) for kind in types for name, recipe in recipes.items()):
        try:
            nodes = _sampled([part]).network.nodes
        except ModelError:
            continue
        if not any(refusals(GPU, node, target) for node in nodes):
            parts.append(part)
    return parts


def _sampled(parts: Iterable[Part], inner: bool = False) -> Sampler:
    sampler = Sampler(inner)
    for kind, name, recipe in parts:
        sampler.data_type, sampler.label = kind, f"{kind.name} {name}"
        sampler.keep(recipe(sampler))
    return sampler


def _round(title: str, parts: list[Part], precision: str = "fp32", tuned: Mapping[str, str] | None = None) -> Round:
    sampler = _sampled(parts, inner=precision == "fp16")
    return Round(title, sampler.network, [sampler.feed], precision, tuned or {})


def _other_candidates(target: Target) -> Iterator[Round]:
    """Yield rounds with one of each kind of kernel that only the tuner, or a driver's fault, would bring in."""
    seen: set[tuple[str, str]] = set()
    turns: list[list[tuple[Part, str, str]]] = []
    for part in _accepted([DataType.Float32], PRODUCTS, target):
        (plan,) = _round("", [part]).plans(target)
        wanted = []
        for step in (step for step in plan.steps if step.tuning_key):
            template = template_of(plan.kernels_of(step)[0].name)
            seen.add((template, _without_numbers(step.label)))
            for label in step.offered:
                if step.tuning_key and (kind := (template, _without_numbers(label))) not in seen:
                    seen.add(kind)
                    wanted.append((part, step.tuning_key, label))
        turns += [[] for _ in wanted[len(turns) :]]
        for turn, choice in zip(turns, wanted, strict=False):
            turn.append(choice)
    for turn in turns:
        yield _round("Other candidates", [part for part, _, _ in turn], tuned={key: label for _, key, label in turn})


def _without_numbers(label: str) -> str:
    """Return what a label says of a candidate besides the sizes of its tiles."""
    return re.sub(r"\d+|,.*", "", label)
