"""What a run records of a projection that rewires."""

from dataclasses import dataclass

import numpy as np

from neurochip.model.recording import Trace
from neurochip.support.arrays import Array


@dataclass(frozen=True, eq=False)
class RewiredSynapses(Trace):
    """The synapses that a projection which rewires has at one step: a `Trace` of one row.

    Its columns are sorted by source, target, delay and weight.

    Attributes:
        neurons: The numbers of the columns, from 0.
        steps: The one step.
        raw: The weights, in the engine's own numbers.
        unit: What 1 in `raw` stands for.
        offset: Zero.
        dt: The step, in ms.
        pre: For each column, the index of its presynaptic neuron.
        post: For each column, the index of its postsynaptic neuron.
        delay_steps: For each column, its delay in steps.
    """

    pre: Array
    post: Array
    delay_steps: Array

    @classmethod
    def of(
        cls, pre: Array, post: Array, raw: Array, delay: Array, unit: float, step: int, dt: float
    ) -> "RewiredSynapses":
        """From columns in any order."""
        order = np.lexsort((raw, delay, post, pre))
        ends = (column[order].astype(np.int32) for column in (pre, post, delay))
        numbers, scale = np.arange(order.size, dtype=np.int32), (np.full(1, unit), np.zeros(1))
        return cls(numbers, np.array([step]), raw[None, order], *scale, dt, *ends)
