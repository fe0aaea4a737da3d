"""The load of cores that follow a timer, in each step of a run."""

from dataclasses import dataclass

from neurochip.support.arrays import Array


@dataclass(frozen=True, eq=False)
class StepLoads:
    """A stretch of a run at some slow-down, with a row for each step and a column for each core.

    Attributes:
        segment: The index of the recording's segment.
        start: The step of the first row.
        load: The share of the slowed step that its work takes, so 1 is full.
        overrun: Whether work is left at the end of the step, of this one or an earlier one.
        packets: The spikes that were sent to the core in the step.
        late: Those of them that are still in its queue at the end of the step.
        lost: Those that found its queue full.
    """

    segment: int
    start: int
    load: Array
    overrun: Array
    packets: Array
    late: Array
    lost: Array
