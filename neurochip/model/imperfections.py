"""How a machine falls short of the ideal one, and what then became of its packets."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass, field
from numbers import Integral, Real
from typing import Any

from neurochip.support.errors import ModelError
from neurochip.support.findings import Finding
from neurochip.support.text import counted

IMPERFECT = "imperfect-machine"
_FASTEST, _SLOWEST = 0.01, 1_000_000


@dataclass(frozen=True)
class Imperfections:
    """A SpiNNaker machine that loses packets, or whose cores run out of time.

    A packet is one spike on its way to one core.

    Attributes:
        drop: The share of packets that are dropped at random, from 0 to 1.
        slowdown: The wall time for a unit of model time, where 1 is real time. Packets are then
            late or lost as the load of the cores predicts. With None, every core keeps up.
        seed: Together with the network's seed, it decides which packets are dropped.

    Raises:
        ModelError: A value is out of its range.
    """

    drop: float = 0.0
    slowdown: float | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if not _within(self.drop, 0, 1):
            remedy = "Give a share from 0 to 1, such as 1e-4."
            raise ModelError(f"cannot drop a share of {self.drop!r} of the packets", "", remedy)
        if self.slowdown is not None and not _within(self.slowdown, _FASTEST, _SLOWEST):
            remedy = f"Give a number from {_FASTEST:g} to {_SLOWEST:,}, where 1 is real time."
            raise ModelError(f"cannot run with a slow-down of {self.slowdown!r}", "", remedy)
        if not (isinstance(self.seed, Integral) and _within(self.seed, 0, math.inf)):
            remedy = "Give a whole number from 0."
            raise ModelError(f"cannot drop packets by the seed {self.seed!r}", "", remedy)

    def __str__(self) -> str:
        pace = f"at a slow-down of {self.slowdown:g}" if self.slowdown else ""
        share = f"1 packet in {1 / self.drop:,.0f}" if 0 < self.drop < 0.01 else ""
        share = share or f"{100 * self.drop:g}% of the packets"
        drops = f"with {share} dropped" if self.drop or not pace else ""
        return " and ".join(filter(None, (pace, drops)))


def _within(value: Any, least: float, most: float) -> bool:
    return isinstance(value, Real) and type(value) is not bool and least <= float(value) <= most


@dataclass(frozen=True)
class Faults:
    """What the cores of a population counted, with its synapse cores and delay cores.

    Attributes:
        packets: The packets that were sent to them.
        dropped: Those that were dropped at random.
        overflowed: Those that found the queue of their core full.
        late: Those that were handled in a later step than they were sent for.
        missed_synapses: The synapses that delivered nothing, since their packet was too late.
        overruns: The steps that a core had not finished when the next one began.
        skipped_steps: The steps that a core had no room to put off. Their spikes are never sent.
    """

    packets: int = 0
    dropped: int = 0
    overflowed: int = 0
    late: int = 0
    missed_synapses: int = 0
    overruns: int = 0
    skipped_steps: int = 0

    @property
    def lost(self) -> int:
        """The packets that were dropped, or found a queue full."""
        return self.dropped + self.overflowed

    @property
    def overloaded(self) -> bool:
        """Whether a core ran out of time or of room."""
        return bool(self.overflowed or self.late or self.overruns)

    def __str__(self) -> str:
        fates = [f"{self.late:,} late", f"{self.lost:,} lost"]
        if self.overflowed:
            fates[1] += f" ({self.overflowed:,} at full queues)"
        counts = [
            counted(count, name)
            for count, name in ((self.overruns, "overrun"), (self.skipped_steps, "skipped step"))
            if count
        ]
        return "; ".join([f"{' and '.join(fates)} of {counted(self.packets, 'packet')}", *counts])


@dataclass(frozen=True)
class ImperfectRun:
    """What an imperfect machine did to a run.

    Attributes:
        imperfections: The machine.
        populations: By label, what the cores of each population counted.
    """

    imperfections: Imperfections
    populations: Mapping[str, Faults] = field(default_factory=dict)

    @property
    def total(self) -> Faults:
        """The counts of all cores."""
        return _sum(self.populations.values())

    @property
    def findings(self) -> tuple[Finding, ...]:
        """A warning if any packet was late or lost, and else a note."""
        total = self.total
        count = total.lost + total.late
        severity: Any = "warning" if count or total.overloaded else "note"
        remedy = "A larger slow-down gives the cores more time." if total.overloaded else ""
        message = f"It ran {self.imperfections}: {total}."
        size = count / max(total.packets, 1)
        subject = "the imperfect machine"
        return (Finding(IMPERFECT, "run", subject, message, count, size, remedy, severity),)

    def joined(self, other: "ImperfectRun") -> "ImperfectRun":
        """Add up the counts of two runs.

        Args:
            other: A run on the same machine.
        """
        both = self.populations, other.populations
        labels = dict.fromkeys(label for own in both for label in own)
        sums = {label: _sum(own[label] for own in both if label in own) for label in labels}
        return ImperfectRun(self.imperfections, sums)

    def to_dict(self) -> dict[str, Any]:
        """The machine and its counts, as JSON holds them."""
        machine = self.imperfections
        slowdown = machine.slowdown and float(machine.slowdown)
        own = {"drop": float(machine.drop), "slowdown": slowdown, "seed": int(machine.seed)}
        return {
            "imperfections": own,
            "total": vars(self.total) | {"lost": self.total.lost},
            "populations": {label: vars(counts) for label, counts in self.populations.items()},
        }


def _sum(counts: Iterable[Faults]) -> Faults:
    return Faults(*map(sum, zip(*map(astuple, counts), strict=True)))
