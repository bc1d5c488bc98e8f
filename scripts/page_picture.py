"""Makes the picture of the page for the docs, from its top to the roofline plot. Needs playwright and Chromium.

armnn-cl profile mobilenet_v2_224_i8.tflite --html page.html
python -m scripts.page_picture page.html docs/profile-page.png
"""

import io
import shutil
import sys
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

from tests.helpers.browser import QUIET_CHROMIUM

WIDTH = 1100


def main(source: str, picture: str) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET_CHROMIUM)
        page = browser.new_context(offline=True, viewport={"width": WIDTH, "height": 900}).new_page()
        page.goto(Path(source).resolve().as_uri())
        height = page.evaluate("document.getElementById('steps').offsetTop")
        shot = page.screenshot(full_page=True, clip={"x": 0, "y": 0, "width": WIDTH, "height": height})
    Image.open(io.BytesIO(shot)).convert("RGB").quantize(256).save(picture, optimize=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
