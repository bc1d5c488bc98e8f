"""The HTML page: its geometry, its text, and how it behaves in a browser."""

import itertools
import re
import shutil
from html.parser import HTMLParser

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from armnn_cl import DataType, Executor, Network, TensorInfo, check, layers
from armnn_cl.cli.page import charts, write_page
from armnn_cl.cli.page.layout import lay_out
from armnn_cl.cli.page.rows import rows_of
from armnn_cl.placement.report import LayerReport, Report
from tests.helpers.browser import QUIET_CHROMIUM
from tests.helpers.harness import unavailable

SCRIPT, ESCAPES = "</script><script>document.title='run'</script><img src=x>\"'", "\x1b[2J${1}\u202e"
SPELLED_ESCAPES = r"\x1b[2J${1}\u202e"


def chain(names):
    network = Network()
    x = network.input("x", TensorInfo((8,), DataType.Float32))
    for name in names:
        x = network.add(layers.Floor(), x, name=name)
    network.output("y", x)
    return network


def step(names, ms, **more):
    return {"kernel": "k", "layers": names, "backend": "GpuAcc", "ms": ms, "flops": 8, "bytes": 64} | more


def write_odd_page(path, count):
    """Every text that a model or a driver can choose is odd. The times are 1 to `count`, out of order."""
    names = [SCRIPT, ESCAPES, *(f"layer{number}" for number in range(2, count))]
    network = chain(names)
    network.output("z", network.add(layers.StandIn(operation=SCRIPT), network.outputs["y"], name="custom"))
    steps = [step([name], 1.0 + 7 * number % count) for number, name in enumerate(names)]
    copies = [{"direction": SCRIPT, "bytes": 32, "ms": 1.0, "start_ms": 0.0}]
    profile = {"runs": 1, "wall_ms": 1.0, "steps": steps, "copies": copies, "notes": [SCRIPT]}
    verified = [{"layers": [SCRIPT], "kernel": "k", "error": float("nan"), "accumulated": float("inf"), "ok": False}]
    verified += [{"layers": ["layer2"], "error": 1.0, "accumulated": 3.0, "unit": "steps", "problem": "it is off"}]
    write_page(
        path,
        check(network, overrides={ESCAPES: "CpuRef"}),
        profile=profile | {"peaks": {"float32": 1.0, SCRIPT: 2.0}, "peak_gbps": 1.0},
        verification={"ok": False, "steps": verified, "overrides": {"a b": "fp32"}},
        sources={"k": f"// {SCRIPT}\nkernel void k() {{}}", SCRIPT: ESCAPES},
        title=SCRIPT,
    )


class Parsed(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.texts.append(data)


def test_odd_names_stay_text(tmp_path):
    write_odd_page(tmp_path / "page.html", 5)
    page = Parsed(tmp_path / "page.html")
    assert (page.tags.count("script"), page.tags.count("img")) == (1, 0)
    assert {SCRIPT, SPELLED_ESCAPES, "3 steps", "it is off", "--override 'a b=fp32'"} <= set(page.texts)
    assert "".join(page.texts).replace("\n", "").isprintable()


@pytest.mark.parametrize("names", [[], ["a", "b"]])
def test_a_real_profile_makes_a_page(tmp_path, names):
    executor = Executor(chain(names), ["CpuRef"])
    write_page(tmp_path / "page.html", executor.report, profile=executor.profile(np.ones(8, np.float32), runs=1))
    page = Parsed(tmp_path / "page.html")
    assert page.tags.count("circle") == page.tags.count("g") == len(names)


def test_rows_join_steps_and_keep_the_turns_of_a_loop_apart():
    listed = [LayerReport(name, "Floor", None, "GpuAcc", [], 1, []) for name in ("a", "b", "a", "b", "c")]
    report = Report(None, None, "fp32", [], listed, [], [], [])
    verified = [{"layers": ["a", "b"], "ok": ok} for ok in (True, False)]
    rows, row_of_layer = rows_of(report, [step(["a", "b"], 1.0), step(["a", "b"], 2.0)], verified)
    assert [(row.facts.get("ms"), row.wrong) for row in rows] == [(1.0, False), (2.0, True), (None, False)]
    assert row_of_layer == [0, 0, 1, 1, 2]


def test_the_charts_put_steps_where_their_numbers_say():
    steps = [step(["a"], 1.0, flops=10**7, bytes=10**6, start_ms=0.0), step(["b"], 2.0, flops=0, start_ms=2.0)]
    rows, _ = rows_of(check(chain(["a", "b"])), steps)
    line = charts.timeline(rows, [{"direction": "upload", "bytes": 8, "ms": 1.0, "start_ms": 1.0}])
    assert [(x.lane, x.start, x.length) for x in line.bars] == [
        ("GpuAcc", 0, 25),
        ("GpuAcc", 50, 50),
        ("copies", 25, 25),
    ]
    assert (50, "2 ms") in line.ticks
    plot = charts.roofline(rows, {"float32": 100, "int8": 1000}, peak_gbps=1)
    across, up = ({label: place for place, label in ticks} for ticks in (plot.x_ticks, plot.y_ticks))
    assert [point[:3] for point in plot.points] == [(0, across["10"], up["10"])]
    assert [roof.corners[1] for roof in plot.roofs] == [(across[peak], up[peak]) for peak in ("100", "1000")]


@settings(max_examples=30)
@given(st.sampled_from([1, 30, 200]), st.integers(0, 2**16))
def test_boxes_lie_apart_and_no_edge_runs_behind_one(count, seed):
    generator = np.random.default_rng(seed)
    reads = [{n - generator.geometric(0.4) for _ in range(generator.integers(4))} for n in range(count)]
    reads = [[parent for parent in own if parent >= 0] for own in reads]
    graph = lay_out([LayerReport(str(n), "Add", None, None, [], 0, list(map(str, x))) for n, x in enumerate(reads)])
    places = [(sum(box.y > y for y in graph.breaks), box.x, box.y) for box in graph.boxes]
    assert len(set(places)) == count
    assert all(places[parent][:2] < places[number][:2] for number, own in enumerate(reads) for parent in own)
    assert all(x + graph.box_width <= graph.width and y + graph.box_height <= graph.height for _, x, y in places)
    rails = [tuple(map(int, rail)) for rail in re.findall(r"M(\d+) (\d+)H(\d+)", graph.edges)]
    for (left, y, right), box in itertools.product(rails, graph.boxes):
        assert not (box.y <= y <= box.y + graph.box_height and left < box.x + graph.box_width and box.x < right)


@pytest.mark.drivers
def test_a_thousand_layers_in_a_browser(tmp_path):
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        unavailable("playwright")
    chromium = shutil.which("chromium") or unavailable("chromium")
    write_odd_page(file := tmp_path / "page.html", 1000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET_CHROMIUM)
        page, events = browser.new_context(offline=True).new_page(), []
        page.set_default_timeout(300_000)  # a busy machine is no failure
        page.on("request", lambda request: events.append(request.url))
        for kind in ("console", "pageerror", "dialog"):
            page.on(kind, lambda event: events.append(str(event)))
        page.goto(file.as_uri())

        def column(heading):
            index = page.locator("#steps th").all_text_contents().index(heading) + 1
            return page.locator(f"#steps tbody tr:not([hidden]) td:nth-child({index})").all_text_contents()

        def sort(heading):
            page.locator(f"#steps th button:text-is('{heading}')").click()
            return column(heading)

        assert page.title() == f"{SCRIPT}: verify"
        assert page.locator("#steps .name").all_text_contents()[:2] == [SCRIPT, SPELLED_ESCAPES]
        assert page.locator("script, img").count() == 1
        fills = page.eval_on_selector_all("#graph rect", "boxes => boxes.map(box => getComputedStyle(box).fill)")
        assert (len(fills), len(set(fills))) == (1001, 4)  # wrong, CpuRef, GpuAcc and no backend

        times = [f"{ms}.000" for ms in range(1, 1001)]
        assert sort("ms") == [*reversed(times), ""]
        assert sort("ms") == [*times, ""]
        assert [name.strip() for name in sort("Layers")[-2:]] == ["layer998", "layer999"]
        assert sort("Own error")[0] == "nan"

        page.fill("#filter", "CPUREF override")
        assert (column("#"), page.text_content("#shown")) == (["2"], "1")
        page.fill("#filter", "")
        page.locator("#graph g").first.click()
        assert page.text_content("#chosen .name") == SCRIPT
        page.click("#chosen a")
        assert page.inner_text("#kernels details[open] pre").startswith(f"// {SCRIPT}\nkernel void k")
        narrow = page.locator("#timeline svg").bounding_box()["width"]
        page.fill("#zoom", "2")
        assert page.locator("#timeline svg").bounding_box()["width"] == pytest.approx(4 * narrow)
        assert events == [file.as_uri()]

        # The policy alone stops a script that did get into the page.
        page.evaluate("document.body.append(Object.assign(document.createElement('script'), {text: 'window.ran = 1'}))")
        assert page.evaluate("window.ran") is None
        browser.close()
