"""A second set of buffers and a second queue, so that one thread's copies overlap another thread's kernels."""

import threading
from collections.abc import Collection, Mapping

from armnn_cl.errors import OutOfMemoryError
from armnn_cl.ir.generator import GENERATOR
from armnn_cl.options import Setup
from armnn_cl.plans import Plans
from armnn_cl.runtime.values import Value


class SecondLane:
    """Runs a model while its executor is busy. The plans are loaded when that first happens, and share the weights."""

    def __init__(self, setup: Setup, tuned: Mapping[str, str]) -> None:
        self._setup, self._tuned = setup, tuned
        self._plans: Plans | None = None
        self.lock = threading.Lock()
        # A CPU's kernels would only take each other's cores, and a stand-in may rely on being called in turns.
        self._is_open = bool(
            setup.pictures and setup.gpu and not setup.gpu.joins_launches and not setup.policy.stand_ins
        )

    def run(
        self, feed: Mapping[str, Value], states: Mapping[str, Value], keep: Collection[str]
    ) -> dict[str, Value] | None:
        """Return the outputs, or None if the run must wait for its turn, as one with state or random numbers does."""
        states = dict(states)  # the other thread may be changing them, and this one must not
        if not self._is_open or states.keys() - {GENERATOR} or not self.lock.acquire(blocking=False):
            return None
        try:
            if self._is_open:
                if self._plans is None:
                    setup = self._setup.with_own_queue()
                    with setup.compiling():
                        self._plans = Plans(setup, self._tuned, setup.open_store(self._tuned))
                outputs = self._plans.run(feed, states, keep=keep)
                if not any(stage.plan.states for stage in self._plans.latest_stages):
                    return outputs
                self._shut()
        except OutOfMemoryError:
            self._shut()
        finally:
            self.lock.release()
        return None

    def close(self) -> None:
        """Free its buffers, for good."""
        with self.lock:
            self._shut()

    def _shut(self) -> None:
        if self._plans:
            self._plans.close()
        self._is_open, self._plans = False, None
