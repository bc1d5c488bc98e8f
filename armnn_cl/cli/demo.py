"""A first run that needs no download: a small classifier of ours reads a digit that pillow draws."""

from pathlib import Path

import numpy as np

from armnn_cl.api import Executor
from armnn_cl.cli import options, output
from armnn_cl.cli.inspection import print_placement
from armnn_cl.cli.profile_text import print_heaviest
from armnn_cl.ir.tensor import Array

MODEL = Path(__file__).with_name("digits.tflite")  # scripts/train_digits.py makes it
SIDE = 28
SHOWN_DIGIT = 7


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
    """Run the packaged digit classifier: device, placement, result and kernel times."""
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
