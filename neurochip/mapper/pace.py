"""How fast a machine whose cores follow a timer may run a network, and lose no packet."""

import math
from dataclasses import dataclass, field
from typing import Any

from neurochip.mapper.load import RunLoad
from neurochip.support.findings import Finding

# The code of the note that states a deployed folder's pace. Its size is the slow-down.
PACE = "pace"
# For the error of the predicted cycles, and for the waits for memory that they leave out.
MARGIN = 1.3


@dataclass(frozen=True)
class Pace:
    """A slow-down is the wall time for a unit of model time.

    `needed` is estimated from the busiest step, at the activity that `basis` names, and `own` is
    what the model's script asks for. A neuron or synapse core gets up to `burst` packets in a
    step, and has `queue` places for them. If there was a run, `load` is that of every core
    at the script's slow-down, or else in real time.
    """

    needed: float
    basis: str
    own: float | None
    burst: int
    queue: int
    load: RunLoad | None = field(default=None, repr=False, compare=False)

    @property
    def safe(self) -> int:
        return max(math.ceil(MARGIN * self.needed), 1)

    @property
    def slowdown(self) -> float:
        return self.own or self.safe

    @property
    def findings(self) -> tuple[Finding, ...]:
        found = []

        def warn(code: str, subject: str, message: str, size: float, remedy: str) -> None:
            found.append(Finding(code, "deploy", subject, message, 0, size, remedy, "warning"))

        if self.slowdown < self.needed:
            message = (
                f"The script's time_scale_factor of {self.slowdown:g} is too small: the busiest "
                f"step needs about {self.needed:,.2f}, so a board would fall behind."
            )
            remedy = f"Leave it out, or run the folder with --slowdown {self.safe}."
            warn("slow-down", "the slow-down", message, self.needed / self.slowdown - 1, remedy)
        # One place of a queue stays empty.
        if self.burst >= self.queue:
            message = (
                f"A core gets up to {self.burst:,} packets in a step, and has room to queue "
                f"{self.queue - 1:,}. If they come at once, some are lost at any slow-down."
            )
            remedy = "Put fewer neurons on a core, which leaves room for a longer queue."
            warn("short-queue", "the input queues", message, self.burst / self.queue, remedy)
        return tuple(found)

    def __str__(self) -> str:
        how = f"with a slow-down of {self.slowdown:g}" if self.slowdown != 1 else "in real time"
        how += ", as its script asks" if self.own else " (a slow-down of 1)" * (self.slowdown == 1)
        margin = "" if self.own else f", and the margin is {MARGIN} times"
        return (
            f"Deployed, it runs {how}. By {self.basis}, its busiest step needs about "
            f"{self.needed:,.2f} times real time{margin}."
        )

    def to_dict(self) -> dict[str, Any]:
        figures = {name: value for name, value in vars(self).items() if name != "load"}
        return {"slowdown": self.slowdown, **figures}
