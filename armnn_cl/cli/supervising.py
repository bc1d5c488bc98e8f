"""Runs a command so that whoever signals or waits for this process cannot tell it from the command."""

import contextlib
import os
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from subprocess import DEVNULL, PIPE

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


@contextlib.contextmanager
def holding_signals() -> Iterator[queue.SimpleQueue[int]]:
    """Collect the signals that a command should get. One that is ignored, as under nohup, stays so for it too."""
    received: queue.SimpleQueue[int] = queue.SimpleQueue()
    numbers = [number for number in _numbers() if signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, lambda number, _: received.put(number)) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def supervise(
    command: Sequence[str], environment: Mapping[str, str], signals: queue.SimpleQueue[int], scratch: Path
) -> int:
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
            signals.put(0)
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


def _pass_on(signals: queue.SimpleQueue[int], child: subprocess.Popen[bytes], witness: subprocess.Popen[bytes]) -> None:
    assert witness.stdout
    while number := signals.get():
        _tell(witness, number)
        to_group = witness.stdout.readline() == b"1\n"
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if not (to_group and os.getpgid(child.pid) == os.getpgrp()):
                child.send_signal(number)
