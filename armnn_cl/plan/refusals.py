"""What a driver has refused. The runtime finds it out, and the compiler then plans around it."""

from dataclasses import dataclass, field

WRONG_RESULTS = "wrong results"  # in the reason for each kernel that failed its check, and in no other


class RefusedKernelsError(Exception):
    """The driver does not take some kernels of a plan. The backend's `Refusals` now list them."""


@dataclass
class Refusals:
    """The kernels that one executor avoids."""

    # Why a kernel is refused, by its name and whether it was built without extensions. The reason is empty where it
    # only needs a larger work-group than its registers allow, which is no fault of the driver.
    kernels: dict[tuple[str, bool], str] = field(default_factory=dict)
    everything: dict[bool, str] = field(default_factory=dict)  # why not even a trivial kernel builds in that way
    wrong: dict[tuple[str, bool], str] = field(default_factory=dict)  # those that build, but failed their check
    joined: dict[str, str] = field(default_factory=dict)  # why a source that joins all launches does not build

    def reason(self, name: str, portable: bool) -> str | None:
        """Return why a kernel is refused, or None if it may be tried."""
        key = name, portable
        return self.wrong.get(key) or self.kernels.get(key, self.everything.get(portable))


def template_of(name: str) -> str:
    """Return the template that a kernel was made from."""
    return name.rpartition("_")[0]
