"""What a core does in a second, and the figures that turn it into time and energy."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from neurochip.mapper.graph import Graph
from neurochip.support.arrays import Array

# A busy step has this many standard deviations more input than the mean, if spikes are Poisson.
BUSY_DEVIATIONS = 4


class Work(NamedTuple):
    """Of one core. All but `neurons` are per simulated second, and `events` include `learning`."""

    role: str
    neurons: int
    spikes: float
    packets: float
    events: float
    learning: float


class CorePrices(NamedTuple):
    """Seconds, with an entry for each core."""

    # A step with no spike in or out.
    step: Array
    spike: Array
    packet: Array
    # The rows of a packet that has a synapse on the core.
    rows: Array
    synapse: Array
    plastic: Array


class StepTime(NamedTuple):
    """The seconds that each core takes in a step: whatever comes, and on average for its input."""

    fixed: Array
    input: Array
    packets: Array

    @property
    def mean(self) -> Array:
        return self.fixed + self.input

    @property
    def busy(self) -> Array:
        return self.fixed + self.input / np.maximum(self.packets, 1e-30) * self.busy_packets

    @property
    def busy_packets(self) -> Array:
        return self.packets + BUSY_DEVIATIONS * self.packets**0.5


def step_time(
    prices: CorePrices, spikes: Array, packets: Array, events: Array, learning: Array
) -> StepTime:
    """For a step with so many on average. `events` include those of `learning`."""
    # A packet that has no synapse on the core fetches no row.
    seconds = packets * prices.packet + np.minimum(packets, events) * prices.rows
    seconds += (events - learning) * prices.synapse + learning * prices.plastic
    return StepTime(prices.step + spikes * prices.spike, seconds, packets)


@dataclass(frozen=True, eq=False)
class Workload:
    """A simulated second, which takes `seconds` of wall time. Arrays count by core and by link."""

    seconds: float
    dt: float
    work: list[Work]
    computing: Array
    link_packets: Array
    link_directions: Array
    chips: int


class Costs(Protocol):
    """A fabric's figures for time and energy. A module of the chip's folder has these names."""

    SOURCES: tuple[str, ...]
    # The places in a core's queue. None where a barrier ends each step, so that no packet is late.
    QUEUED_PACKETS: Any

    def prices(self, cores: Sequence[Any], graph: Graph) -> CorePrices:
        """Of a mapping's cores."""

    def link_seconds(self, directions: Array) -> Array: ...

    def barrier_seconds(self, routers: int) -> float: ...

    def energy(self, running: Workload) -> dict[str, float]:
        """Joules, by what takes them."""
