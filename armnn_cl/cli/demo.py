"""A first run that needs no download: a small classifier of ours reads a digit that pillow draws."""

from pathlib import Path

import numpy as np
import typer

from armnn_cl.api import Executor
from armnn_cl.cli import options, output
from armnn_cl.cli.inspection import print_placement
from armnn_cl.cli.profile_text import print_heaviest
from armnn_cl.errors import DeviceError
from armnn_cl.ir.tensor import Array
from armnn_cl.placement.policy import REFERENCE
from armnn_cl.plan.refusals import WRONG_RESULTS

MODEL = Path(__file__).with_name("digits.tflite")  # scripts/train_digits.py makes it
SIDE = 28
SHOWN_DIGIT = 7
MOST_ERROR = 0.01  # of a probability, which leaves room for fp16


def draw_digit(digit: int, generator: np.random.Generator) -> Array:
    """A digit of random size, weight, slant and place, white on black, as (height, width, 1) values from 0 to 1."""
    from PIL import Image, ImageDraw, ImageFont

    large = Image.new("L", (2 * SIDE, 2 * SIDE))
    x, y = SIDE + generator.uniform(-4, 4, 2)
    font, weight = ImageFont.load_default(int(generator.integers(40, 58))), int(generator.integers(0, 3))
    ImageDraw.Draw(large).text((x, y), str(digit), fill=255, font=font, anchor="mm", stroke_width=weight)
    turned = large.rotate(generator.uniform(-15, 15), Image.Resampling.BILINEAR)
    return np.asarray(turned.reduce(2), np.float32)[..., None] / np.float32(255)


@options.with_shared_options
def demo(
    chosen: options.Chosen,
) -> None:
    """Run the packaged digit classifier: device, placement, result and kernel times. Exits with 1 if wrong."""
    try:
        problem = _show(chosen)
    except DeviceError as error:
        if WRONG_RESULTS not in str(error):
            raise
        problem = str(error)
    if problem:
        output.message(f"error: {problem}\n`armnn-cl selftest` checks the whole driver, and writes a bug report.")
        raise typer.Exit(1)


def _show(chosen: options.Chosen) -> str | None:
    """Run the classifier, and return what was wrong, if anything."""
    picture = draw_digit(SHOWN_DIGIT, np.random.default_rng(0))
    with Executor(MODEL, **chosen) as executor:
        scores = executor.run(picture[None])["probabilities"][0]
        print_placement(executor.report)
        output.line()
        for row in picture[2:-2:2, :, 0]:
            output.line("".join(" .+#"[int(3.99 * value)] for value in row).rstrip())
        output.line(f"Drew a {SHOWN_DIGIT}; the network reads {scores.argmax()} ({scores.max():.1%}).")
        output.line()
        profile = executor.profile(picture[None])
        print_heaviest(profile)
        output.paragraph(f"A run takes {profile.wall_ms:.3f} ms. `armnn-cl profile MODEL` times a model of your own.")
        reasons = [*executor.report.notes, *(reason for x in executor.report.layers for reason in x.reasons)]
    with Executor(MODEL, [REFERENCE]) as reference:
        right = reference.run(picture[None])["probabilities"][0]
    if not np.allclose(scores, right, rtol=0, atol=MOST_ERROR):
        return f"the answer is wrong: the reference reads {right.argmax()} ({right.max():.1%})"
    return next((f"a kernel had to be replaced: {text}" for text in reasons if WRONG_RESULTS in text), None)
