"""The cause behind a reason, without the values seen, and what a user can do about it."""

import functools
import re

_SHRINK = "Use a smaller batch or input (--shape), or split the layer in the model."
_STAND_IN = "or run it in numpy with Executor(stand_ins={operator: function})."
_ON_HOST = "This belongs on the host. It costs least at the model's end, where nothing returns to the GPU."

# The first pattern that fits a reason's start decides. A cause may quote its pattern's groups.
_CAUSES: list[tuple[str, str, str | None]] = [
    (r"there is no OpenCL device", "There is no OpenCL device", "`armnn-cl devices` says how to get a driver."),
    (r"an override keeps", "An override asks for it", "Drop the override, unless it mends a wrong result."),
    (
        r"(the driver|its kernel|no kernel for)",
        "The driver cannot build the kernel",
        "Try a newer driver, or --target generic. `armnn-cl kernels` writes the source for a bug report.",
    ),
    (
        r"(.*?) is not supported: it is a custom operator",
        r"\1 is a custom operator",
        f"Export the model with built-in operators only, {_STAND_IN}",
    ),
    (
        r"(.*?) is not supported: the importer has no layer",
        r"\1 is an unknown operator",
        f"Export the model with simpler operators in its place, {_STAND_IN}",
    ),
    (
        r".* is not supported: the shapes of its inputs depend",
        "It follows an unsupported operator",
        "Mend the other causes first: this layer may need nothing.",
    ),
    (
        r"(DetectionPostProcess|(?:Soft)?NonMaxSuppression|NonZero|Unique|Truncate) is not supported",
        r"\1 runs only on the host",
        _ON_HOST,
    ),
    (
        r"(If|While) is not supported",
        r"\1 runs only on the host",
        "Its inner layers run in numpy too. Export the model with the branch fixed or the loop unrolled.",
    ),
    (
        r"(Debug|FakeQuantization) is not supported",
        r"\1 serves only for debugging",
        "Remove it from the model.",
    ),
    (
        r"(Dft|RealDft|ComplexPart) is not supported|\w+ is Complex\d+;",
        "No kernel works on complex numbers",
        "Compute the spectrum before the model, or export the transform as a convolution or a matrix product.",
    ),
    (
        r"(\w+) is not supported: (no kernel|only|it has no kernel|every tensor|its code)",
        r"\1 has no kernel",
        None,
    ),
    (
        r"(.*?) is not supported: ",
        r"\1 has a form that the importer does not understand",
        f"Export the model without what the reason names, {_STAND_IN}",
    ),
    (r"operation is ", "The operation has no kernel", None),
    (
        r"\w+ is computed at run time",
        "An operand is not a constant",
        "Freeze it when you export the model. If only the input's size decides it, export a fixed size.",
    ),
    (
        r"\w+ is Float64;",
        "A tensor is in double precision",
        "Export the model in float32. A numpy or Python constant often brings the doubles in.",
    ),
    (r"\w+ is BFloat16;", "A tensor is in bfloat16", "Export the model in float32, and try --precision fp16."),
    (
        r"activation is |cell_state has the scale|\w+ has .*; must have the zero point 0",
        "An integer LSTM is quantized in an unusual way",
        "Quantize it with LiteRT's full-integer defaults, or leave it in float32.",
    ),
    (
        r"\w+ is \w+( and needs .*)?; must (be|need)",
        "The layer does not take these data types",
        "Export this layer in float32 or fully in 8 bits. `armnn-cl ops` lists each layer's input types.",
    ),
    (
        r"\w+ has .*; must have one scale",
        "A tensor has a scale for each channel",
        "Quantize this tensor with a single scale.",
    ),
    (r"\w+ has the shape .*; must not be empty", "A tensor is empty", "Give the real input sizes with --shape."),
    (
        r"\w+ has \d+ elements; must have at most|.* largest buffer has|the gates' sums take",
        "A tensor is too large for the device",
        _SHRINK,
    ),
    (
        r"\w+ has .*scale.*; must have .*scale",
        "The scales or zero points do not fit the layer",
        "Quantize the model so that these tensors have the scale and zero point that the reason names.",
    ),
    (r"a sum (of|has) ", "A sum could overflow 32 bits", "Leave this layer in float32, or split its sum."),
    (r"it scatters |k is \d+, of", "The kernel would take too long at this size", _SHRINK),
]


@functools.lru_cache(maxsize=1024)
def explain(reason: str) -> tuple[str, str | None]:
    """Return a reason's cause, which is the same for all the values that it may name, and any advice."""
    text = re.sub(r"""^\w+: (inside, (['"]).*?\2: )*""", "", reason)
    for pattern, cause, advice in _CAUSES:
        if found := re.match(pattern, text, re.DOTALL):
            return found.expand(cause), advice
    return re.sub(r"\b\d+(\.\d+)?\b", "N", text.partition(";")[0]), None
