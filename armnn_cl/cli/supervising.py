"""Runs a command so that whoever signals or waits for this process cannot tell it from the command."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import NamedTuple

from armnn_cl.errors import InputError

_PASSED_ON = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2", "SIGALRM", "SIGWINCH")

# A signal for the whole process group, such as Ctrl-C, reaches the command by itself, and many programs take a second
# one as an order to skip their cleanup. No handler can tell how it was sent, so this member of the group is asked
# whether it has it too. If its input ends, this process was killed, and the command must not outlive it.
_WITNESS = """
import os, shutil, signal, sys
command = int(input())
for line in sys.stdin:
    print(int(signal.sigtimedwait([int(line)], 0.05) is not None), flush=True)
shutil.rmtree(sys.argv[1], ignore_errors=True)
os.kill(command, signal.SIGKILL)
"""


class Signals(NamedTuple):
    """The ends of a pipe that holds each signal's number as a byte."""

    reading: int
    writing: int


@contextlib.contextmanager
def holding_signals() -> Iterator[Signals]:
    """Collect the signals that a command should get. One that is ignored, as under nohup, stays so for it too."""
    # A handler in Python would be late for a signal that reaches another thread, or comes just before a wait.
    received = Signals(*os.pipe())
    os.set_blocking(received.writing, False)
    wakeup = signal.set_wakeup_fd(received.writing, warn_on_full_buffer=False)
    numbers = [number for number in _numbers() if signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, lambda *_: None) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        signal.set_wakeup_fd(wakeup)
        for end in received:
            os.close(end)


def supervise(command: Sequence[str], environment: Mapping[str, str], signals: Signals, scratch: Path) -> int:
    """Return the command's status, which is negative for a signal. If this process is killed, `scratch` is deleted."""
    with _witness(scratch) as witness:
        try:
            child = subprocess.Popen(command, env=environment, close_fds=False)
        except OSError as error:
            raise InputError(f"cannot run {command[0]!r}: {error.strerror}") from None
        _tell(witness, child.pid)
        passing = threading.Thread(target=_pass_on, args=(signals, child, witness))
        passing.start()
        try:
            return child.wait()
        finally:
            os.write(signals.writing, b"\0")
            passing.join()


def end_as(status: int) -> int:
    """Die of the signal that ended the command, if one did. Otherwise return the status to exit with."""
    if status >= 0:
        return status
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # the command's own core file must stay
    with contextlib.suppress(OSError):  # SIGKILL has no handler
        signal.signal(-status, signal.SIG_DFL)
    os.kill(os.getpid(), -status)
    return 128 - status  # the first process of a container cannot kill itself


def _numbers() -> list[int]:
    return [getattr(signal, name) for name in _PASSED_ON]


@contextlib.contextmanager
def _witness(scratch: Path) -> Iterator[subprocess.Popen[bytes]]:
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _numbers())  # which it inherits
    try:
        arguments = [sys.executable, "-I", "-S", "-c", _WITNESS, str(scratch)]
        witness = subprocess.Popen(arguments, bufsize=0, stdin=PIPE, stdout=PIPE, stderr=DEVNULL)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
    with witness:
        try:
            yield witness
        finally:
            witness.kill()


def _tell(witness: subprocess.Popen[bytes], number: int) -> None:
    assert witness.stdin
    with contextlib.suppress(BrokenPipeError):
        witness.stdin.write(b"%d\n" % number)


def _pass_on(signals: Signals, child: subprocess.Popen[bytes], witness: subprocess.Popen[bytes]) -> None:
    assert witness.stdout
    while number := os.read(signals.reading, 1)[0]:
        _tell(witness, number)
        to_group = witness.stdout.readline() == b"1\n"
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if not (to_group and os.getpgid(child.pid) == os.getpgrp()):
                child.send_signal(number)
