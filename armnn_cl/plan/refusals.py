"""What a driver has refused. The runtime finds it out, and the compiler then plans around it."""

from dataclasses import dataclass, field


class RefusedKernelsError(Exception):
    """The driver does not take some kernels of a plan. The backend's `Refusals` now list them."""


@dataclass
class Refusals:
    """The kernels that one executor avoids."""

    # Why a kernel is refused, by its name and whether it was built without extensions. The reason is empty where it
    # only needs a larger work-group than its registers allow, which is no fault of the driver.
    kernels: dict[tuple[str, bool], str] = field(default_factory=dict)
    everything: dict[bool, str] = field(default_factory=dict)  # why not even a trivial kernel builds in that way
    joined: dict[str, str] = field(default_factory=dict)  # why a source that joins all launches does not build

    def reason(self, name: str, portable: bool) -> str | None:
        """Return why a kernel is refused, or None if it may be tried."""
        return self.kernels.get((name, portable), self.everything.get(portable))
