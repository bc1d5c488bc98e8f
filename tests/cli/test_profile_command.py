"""The profile as a user sees it: in a terminal, saved, compared and traced."""

import itertools
import json
import sys
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from armnn_cl import check
from armnn_cl.analysis.baseline import Saved, SavedStep, compare
from armnn_cl.analysis.profile import CopyProfile
from armnn_cl.cli.demo import MODEL
from armnn_cl.cli.profile_advice import advice
from armnn_cl.cli.profile_text import print_profile
from tests.helpers.profiles import made, step

LAYERS = ["edges", "strokes", "classes", "probabilities"]


@pytest.fixture
def run(cli):
    return lambda *more, backends="CpuRef": cli("profile", MODEL, "--runs", 2, "--backends", backends, *more)


def test_a_terminal_gets_one_line_for_each_step_and_names_stay_text(monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    steps = [step([f"{'model/block/' * 20}\x1b[2J[red]{index}", "relu"], 100.0 + index) for index in range(30)]
    print_profile(made(steps), check(MODEL))
    lines = capsys.readouterr().out.splitlines()
    named = [line for line in lines if "[red]" in line]
    assert len(named) == 30 + 10
    assert all(len(line) <= 80 and "\x1b" not in line for line in named)
    assert named[30].split()[:2] == ["30", "129.000"]
    assert named[30].rstrip().endswith(r"\x1b[2J[red]29 +1")


@pytest.mark.parametrize(
    ("profile", "words"),
    [
        (made([step(["a"], 1), step(["b"], 9, "CpuRef")]), "CpuRef takes 90%"),
        (made([step(["a"], 1)], copies=[CopyProfile("upload", 2000, 4, 0)]), "Copying 2 kB"),
        (made([step(["a"], 1)], wall_ms=10), "Launching and waiting take 90%"),
        (made([step(["a"], 1)]), "armnn-cl tune"),
        (made([step(["a"], 1, gflops=70)]), "peak of arithmetic"),
        (made([step(["a"], 1, gflops=70, arithmetic="int8")]), "far below both peaks"),
        (made([step(["a"], 1, gbps=7)]), "peak of memory"),
        (made([replace(step(["a"], 1), spread_ms=1)]), "vary widely"),
        (replace(made([step(["a"], 1, "CpuRef")]), device=None), "armnn-cl devices"),
    ],
)
def test_advice_starts_with_what_takes_the_time(profile, words):
    assert words in advice(profile, check(MODEL))[0]


def test_one_run_writes_every_file(run, tmp_path):
    files = {flag: tmp_path / flag for flag in ("--save", "--trace", "--html")}
    more = ["--json", "--override", "classes=CpuRef", *itertools.chain(*files.items())]
    status, output, _ = run(*more, backends="GpuAcc,CpuRef")
    assert status == 0
    profile = json.loads(output)
    assert json.loads(files["--save"].read_text()) == profile
    assert profile["steps"][0]["kernel"] + "_item" in files["--html"].read_text()

    events = json.loads(files["--trace"].read_text())["traceEvents"]
    tracks = {event["tid"]: event["args"]["name"] for event in events if event["name"] == "thread_name"}
    slices = [event for event in events if event["ph"] == "X"]
    assert all(first["ts"] + first["dur"] < second["ts"] for first, second in itertools.pairwise(slices))
    assert [(tracks[x["tid"]], x["name"], x["dur"]) for x in slices if x["cat"] != "Copies"] == [
        (x["backend"], x["layers"][0], pytest.approx(1e3 * x["ms"], abs=1e-3)) for x in profile["steps"]
    ]
    assert len(slices) == len(profile["steps"]) + len(profile["copies"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_saved_run_is_compared_as_a_shell_saves_it(run, tmp_path, encoding):
    saved = {"version": 1, "device": "Ä", "wall_ms": 9, "steps": [{"layers": LAYERS[:2], "ms": 5}]}
    (tmp_path / "saved").write_text(json.dumps(saved, indent=1, ensure_ascii=False), encoding, newline="\r\n")
    status, output, _ = run("--compare", tmp_path / "saved")
    assert status == 0
    assert all(part in output for part in ("edges, strokes", "against 9.000 ms", "was on Ä", "2 of the layers"))
    changes = json.loads(run("--compare", tmp_path / "saved", "--json")[1])["comparison"]["steps"]
    assert [(x["layers"], x["saved_ms"]) for x in changes] == [
        (LAYERS[:2], 5),
        (["classes"], None),
        (["probabilities"], None),
    ]


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        (None, "cannot read"),
        (b"", "is not JSON"),
        (MODEL.read_bytes()[:99], "is not JSON"),
        (b"[1]", "no known `version`"),
        (b'{"version": 2}', "has version 2"),
        (b'{"version": 1, "layers": []}', "`wall_ms`"),
        (b'{"version": 1, "wall_ms": 1, "steps": [{"layers": [], "ms": 1}]}', "step 1 has no names"),
        (b'{"version": 1, "wall_ms": 1, "steps": [{"layers": ["edges"], "ms": NaN}]}', "step 1 has no time"),
        (b'{"version": 1, "wall_ms": 1, "steps": [{"layers": ["other"], "ms": 1}]}', "another model"),
    ],
    ids=itertools.count(),
)
def test_a_wrong_saved_file(run, tmp_path, contents, words):
    if contents is not None:
        (tmp_path / "saved").write_bytes(contents)
    status, output, message = run("--compare", tmp_path / "saved")
    assert (status, output) == (2, "")
    assert words in message


@pytest.mark.parametrize("flag", ["--save", "--trace", "--html"])
def test_a_file_that_cannot_be_written(run, tmp_path, flag):
    status, output, message = run(flag, tmp_path / "missing" / "file")
    assert (status, output) == (2, "")
    assert "cannot write" in message


@given(st.lists(st.tuples(st.booleans(), st.booleans()), max_size=12))
def test_any_two_groupings_are_matched_where_both_have_a_cut(cuts):
    def grouped(cut):
        ends = [0, *(index for index, both in enumerate(cuts, 1) if cut(both)), len(cuts) + 1]
        return [[str(index) for index in range(*pair)] for pair in itertools.pairwise(ends)]

    saved = Saved(None, None, 1, [SavedStep(layers, len(layers)) for layers in grouped(lambda both: both[0])])
    profile = made([step(layers, 2 * len(layers)) for layers in grouped(lambda both: both[1])])
    changes = [(x.layers, x.saved_ms, x.ms) for x in compare(saved, profile).steps]
    assert changes == [(layers, len(layers), 2 * len(layers)) for layers in grouped(all)]
