"""Finds the floats that halves would spoil, from the graph, its types and its constants. Sizes play no part."""

from collections.abc import Sequence

import numpy as np

from armnn_cl.compiler.dataflow import Dataflow, variable_floats
from armnn_cl.ir.graph import Node, Trait
from armnn_cl.ir.packed import as_packed
from armnn_cl.ir.tensor import Array, Tensor
from armnn_cl.placement.scheduler import Segment

_LARGEST, _SMALLEST = 65504.0, 2.0**-14  # of the normal halves
_LAST_WHOLE = 2048.0  # beyond it, halves skip whole numbers


class Fragile:
    """The `tensors` that must stay in float32, and the products that must compute in it.

    Those are the ones whose constants are `out_of_range`, and those that must be `exact` since they make angles.

    A product computes in halves only if its input is stored so. `multiplied` holds those inputs. Where the model shows
    that a tensor would overflow or miss its match, it stays in float32 even so. Where that is only a precaution, it
    ends at such an input; but most precautions go on into the first products, which no other product precedes.
    """

    def __init__(self, segments: Sequence[Segment], multiplied: set[Tensor]) -> None:
        self._flow = flow = Dataflow([node for segment in segments for node in segment.nodes])
        self._picks, self._carries = flow.having(Trait.PICKS), flow.having(Trait.PICKS | Trait.CARRIES)
        self._multiplies = flow.having(Trait.MULTIPLIES)
        self._activations = flow.after(flow.outputs(self._multiplies), lambda node: True)
        self._multiplied, self._spared = multiplied, multiplied & self._activations

        imports = [tensor for segment in segments for tensor in segment.imports]
        # Nothing here shows what the host's layers will do with what only they read, so it is taken to be compared.
        handed_on = {tensor for segment in segments for tensor in segment.exports if tensor in segment.read}
        handed_on -= {tensor for node in flow.nodes for tensor in node.inputs}
        absolute = flow.before(flow.inputs(flow.having(Trait.ABSOLUTE)), self._precedes_activations, self._spared)
        products = list(filter(self._multiplies, flow.nodes))
        self.out_of_range = {node for node in products if not _weights_fit(node)}
        self.exact = {node for node in products if node.output in absolute and self._precedes_activations(node)}
        self.tensors = absolute | self._delicate(handed_on) | self._matched() | self._whole_numbers()
        self.tensors |= self._huge() | self._tiny() | self._masks(imports)

    def _is_light(self, node: Node) -> bool:
        return not self._multiplies(node)

    def _precedes_activations(self, node: Node) -> bool:
        """Whether it is a light layer, or a first product such as that of positions and frequencies."""
        return self._is_light(node) or self._activations.isdisjoint(node.inputs)

    def _delicate(self, handed_on: set[Tensor]) -> set[Tensor]:
        """Return what leads to a comparison, a division, a logarithm or a root, with any epsilon on the way."""
        operands = self._flow.inputs(self._flow.having(Trait.COMPARES | Trait.SINGULAR))
        return self._flow.before([*operands, *variable_floats(handed_on)], self._is_light, self._spared)

    def _matched(self) -> set[Tensor]:
        """Return the two ways by which an element meets itself in a comparison, as with its own maximum."""
        found: set[Tensor] = set()
        for node in filter(self._flow.having(Trait.COMPARES), self._flow.nodes):
            if len(operands := variable_floats(node.inputs)) == 2:
                left, right = (self._flow.before([operand], self._picks) for operand in operands)
                if not left.isdisjoint(right):
                    found |= left ^ right  # what they share is rounded for both or for neither
        return found

    def _whole_numbers(self) -> set[Tensor]:
        """Return what is made from integers of more than 8 bits, or from constants too large to be whole as halves."""

        def brings_large(node: Node) -> bool:
            widens = self._picks(node) and all(x.dtype.kind in "iu" and x.dtype.itemsize > 1 for x in node.inputs)
            return widens or (self._carries(node) and max(_magnitudes(node), default=0) > _LAST_WHOLE)

        flow = self._flow
        sources, rounded = flow.outputs(brings_large), flow.inputs(flow.having(Trait.ABSOLUTE))
        travelling = flow.after(sources, self._picks) & flow.before(rounded, self._picks)
        return travelling | flow.after(sources, self._carries, self._spared)

    def _huge(self) -> set[Tensor]:
        """Return what is made from a huge constant, a square or a scale; as a precaution, a sum or a reciprocal."""
        flow = self._flow
        scaled = flow.outputs(lambda node: self._carries(node) and max(_magnitudes(node), default=0) > _LARGEST)
        certain = flow.after([*scaled, *flow.outputs(flow.having(Trait.GROWS | Trait.SCALES))], self._carries)
        possible = flow.outputs(flow.having(Trait.ACCUMULATES | Trait.INVERTS))
        return certain | flow.after(possible, self._carries, self._multiplied)

    def _tiny(self) -> set[Tensor]:
        """Return what lies around a tiny constant or a clamp's tiny bound, which is all but zero as a half."""

        def has_tiny_constant(node: Node) -> bool:
            return self._is_light(node) and any(map(_is_tiny, _magnitudes(node)))

        def has_tiny_bound(node: Node) -> bool:
            return any(map(_is_tiny, getattr(node.layer, "clamp", None) or ()))

        flow, results = self._flow, self._flow.outputs(has_tiny_constant)
        sources = [*results, *flow.outputs(has_tiny_bound)]
        operands = flow.inputs(flow.having(Trait.SINGULAR))
        guarding = flow.after(sources, self._picks) & flow.before(operands, self._picks)
        around = flow.after(sources, self._carries, self._spared) | flow.before(sources, self._carries, self._spared)
        return guarding | around | set(results)

    def _masks(self, imports: Sequence[Tensor]) -> set[Tensor]:
        """Return what leads to a softmax from the host or from integers: a mask, whose size no constant shows."""
        flow = self._flow
        integers = [tensor for node in flow.nodes for tensor in node.outputs if tensor.dtype.kind != "f"]
        scores = flow.before(flow.inputs(flow.having(Trait.EXPONENTIATES)), self._carries)
        return scores & flow.after([*imports, *integers], self._carries)


def _weights_fit(product: Node) -> bool:
    """Whether halves can hold its constants. A tiny bias adds nothing, but tiny weights are all that there is."""
    sizes = {role: _largest_of(x) for role, x in product.operands if _is_float_constant(x)}
    return not any(size > _LARGEST or (_is_tiny(size) and not role.endswith("bias")) for role, size in sizes.items())


def _is_tiny(number: float) -> bool:
    return 0 < abs(number) < _SMALLEST


def _is_float_constant(tensor: Tensor) -> bool:
    return tensor.value is not None and tensor.dtype.kind == "f"


def _magnitudes(node: Node) -> list[float]:
    """Return the largest finite magnitude in each of the node's constants."""
    constants = map(_largest_of, filter(_is_float_constant, node.inputs))
    return [*constants, *(_largest(np.array(number)) for number in node.layer.numbers())]


def _largest_of(constant: Tensor) -> float:
    return packed.largest if (packed := as_packed(constant.value)) else _largest(constant.constant)


def _largest(values: Array) -> float:
    return float(np.max(np.abs(values), where=np.isfinite(values), initial=0))
