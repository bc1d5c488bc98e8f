"""`exec` is as the command itself to whoever starts it, and sums what all its processes ran."""

import os
import select
import signal
import subprocess
import sys
import venv
from pathlib import Path

import numpy as np
import onnx
import pytest

import armnn_cl
from tests.helpers.executing import EXEC, environment, execute, run, script
from tests.helpers.onnx_models import model, node

ON_HOST = ("--backends", "CpuRef")
COUNTS_SIGNALS = """
    import select, signal, sys
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1):
        signal.signal(number, lambda number, _: print(signal.Signals(number).name, flush=True))
    print("ready", flush=True)
    while not select.select([sys.stdin], [], [], 0.05)[0]:  # an endless wait could miss a signal just before it
        pass
    sys.exit(7)
"""


@pytest.fixture
def folder(tmp_path):
    onnx.save(model([node("Neg", ["x"], ["y"])], {"x": np.zeros(3, np.float32)}), tmp_path / "neg.onnx")
    return tmp_path


def started(folder, source):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    (folder / "temporary").mkdir()
    settings = {"cwd": folder, "env": environment(TMPDIR=str(folder / "temporary")), "start_new_session": True}
    process = subprocess.Popen([*EXEC, *script(folder, source)], **pipes, **settings)
    assert next_line(process) == "ready"
    return process


def next_line(process):
    assert select.select([process.stdout], [], [], 60)[0]
    return process.stdout.readline().decode().strip()


def test_each_signal_arrives_once_and_the_status_comes_back(tmp_path):
    with started(tmp_path, COUNTS_SIGNALS) as process:
        for send, name in [(os.kill, "SIGTERM"), (os.killpg, "SIGINT"), (os.kill, "SIGHUP"), (os.kill, "SIGINT")]:
            send(process.pid, signal.Signals[name])
            assert next_line(process) == name
            os.kill(process.pid, signal.SIGUSR1)  # which would come after a second one
            assert next_line(process) == "SIGUSR1"
        assert (process.communicate()[0], process.returncode) == (b"", 7)
    assert not list((tmp_path / "temporary").iterdir())


def test_a_signal_that_another_thread_takes_is_passed_on(tmp_path):
    with started(tmp_path, COUNTS_SIGNALS) as process:
        threads = Path(f"/proc/{process.pid}/task")
        while not (others := [int(x.name) for x in threads.iterdir() if int(x.name) != process.pid]):
            assert process.poll() is None
        os.kill(others[-1], signal.SIGTERM)  # Linux prefers the thread whose number it is given
        assert next_line(process) == "SIGTERM"


def test_the_command_does_not_outlive_a_killed_exec(tmp_path):
    with started(tmp_path, COUNTS_SIGNALS) as process:
        process.kill()
        assert next_line(process) == ""
    assert not list((tmp_path / "temporary").iterdir())


def test_the_summary_has_the_runs_of_every_kind_of_process(folder):
    source = """
        import multiprocessing, os, signal, subprocess, sys

        def work(runs, end=None):
            import numpy as np, onnxruntime
            session = onnxruntime.InferenceSession("neg.onnx")
            for _ in range(runs):
                assert session.run(None, {"x": np.ones(3, np.float32)})[0].tolist() == [-1] * 3
            if end:
                end(0)

        if __name__ == "__main__":
            assert "numpy" not in sys.modules and "armnn_cl" not in sys.modules
            work(1)
            for method, runs in {"fork": 2, "spawn": 4, "forkserver": 8}.items():
                child = multiprocessing.get_context(method).Process(target=work, args=(runs, os._exit))
                child.start()
                child.join()
            subprocess.run(f"{sys.executable} -c 'import program; program.work(16)'", shell=True, check=True)
            os.kill(os.getpid(), signal.SIGKILL)
    """
    done = execute(folder, script(folder, source), *ON_HOST, "--strict", status=-signal.SIGKILL)
    (usage,) = done.models.values()
    assert (usage["runs"], usage["processes"], usage["gpu_share"], usage["real_runs"]) == (31, 5, 0, 0)
    assert usage["ms"] > 0 and done.stdout == ""
    assert [line.split()[1] for line in done.stderr.splitlines() if line.startswith(f"{folder}/neg.onnx ")] == ["31"]


def test_the_share_is_that_of_the_report_and_the_options_arrive(tmp_path):
    feed, constants = {"x": np.ones((4, 4), np.float32)}, {"w": np.eye(4, dtype=np.float32)}
    nodes = [node("MatMul", ["x", "w"], ["y"]), node("Cast", ["y"], ["wide"], to=11), node("Exp", ["wide"], ["z"])]
    onnx.save(model(nodes, feed, ["y", "z"], constants), path := tmp_path / "\x1b[2Jsplit.onnx")
    source = f"""
        import numpy as np, onnxruntime
        session = onnxruntime.InferenceSession({str(path)!r})
        session.run(None, dict(x=np.ones((4, 4), np.float32)))
        print(session.executor.report.precision, session.executor.report.target)
    """
    done = execute(tmp_path, script(tmp_path, source), "--precision", "fp16", "--target", "generic")
    share = next(x.flop_share for x in armnn_cl.check(path).shares if x.backend == "GpuAcc")
    (usage,) = done.models.values()
    assert 0 < share < 1 and usage["gpu_share"] == pytest.approx(share)
    assert done.stdout == "fp16 generic\n" and "\x1b" not in done.stderr
    assert usage["fallbacks"] and all("on CpuRef" in cause and cause in done.stderr for cause in usage["fallbacks"])


def test_the_users_sitecustomize_runs_and_the_path_is_theirs(folder):
    (folder / "own").mkdir()
    (folder / "own/sitecustomize.py").write_text("print('customized'); mark = 5")
    command = script(folder, "import sitecustomize, sys; print(sitecustomize.mark, sys.path)")
    changes = {"PYTHONPATH": f"{folder / 'own'}:{environment()['PYTHONPATH']}"}
    expected = run(folder, command, **changes).stdout
    assert execute(folder, command, **changes).stdout == "customized\n" + expected  # exec is a Python program too


def test_a_python_without_armnn_cl_keeps_its_own_package_and_says_so(tmp_path):
    venv.create(tmp_path / "other")
    (tmp_path / "onnxruntime.py").write_text("InferenceSession = 'real'")
    source = """
        import importlib.util, onnxruntime
        print(onnxruntime.InferenceSession, importlib.util.find_spec("tflite_runtime"))
    """
    command = script(tmp_path, source, tmp_path / "other/bin/python")
    done = execute(tmp_path, command)  # it finds our package on PYTHONPATH, but not numpy
    assert done.stdout.startswith("real") and done.stderr.count("cannot import armnn_cl") == 1
    startup = ["sh", "-c", 'PYTHONPATH=${PYTHONPATH%%:*} exec "$@"', "sh", *command]
    assert execute(tmp_path, startup).stdout == "real None\n"
    assert "cannot run on the GPU" in execute(tmp_path, startup, "--strict", status=1).stderr


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--precision", "fp8"], "no precision 'fp8'"),
        (["--backends", "CpuAcc"], "no backend 'CpuAcc'"),
        (["--target", "mali-g0"], "mali-g0"),
        (["--device", "no such name"], "no OpenCL device"),
        (["--summary", "program.py"], "one of the inputs"),
        (["--summary", "neg.onnx"], "holds a model"),
        (["--", "./missing"], "cannot run './missing'"),
    ],
)
def test_bad_use_is_refused_before_the_command_starts(cli, folder, monkeypatch, options, cause):
    monkeypatch.chdir(folder)
    status, _, messages = cli("exec", *options, *script(folder, "open('started', 'w')"))
    assert status == 2 and cause in messages and not (folder / "started").exists()


def test_an_open_descriptor_and_an_ignored_signal_are_inherited(tmp_path):
    code = "import os, signal; os.write(3, signal.getsignal(signal.SIGHUP).name.encode())"
    run(tmp_path, ["sh", "-c", 'trap "" HUP; exec "$@" 3>third', "sh", *EXEC, sys.executable, "-c", code])
    assert (tmp_path / "third").read_text() == "SIG_IGN"
