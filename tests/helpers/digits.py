"""Pictures that the demo's model can read."""

import numpy as np
from PIL import Image

from armnn_cl.cli.demo import draw_digit


def digit(number):
    return Image.fromarray((127.5 + 127.5 * draw_digit(number, np.random.default_rng(2))[..., 0]).astype(np.uint8))
