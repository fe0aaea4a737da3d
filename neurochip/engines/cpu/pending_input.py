"""Input that has been sent and has not arrived."""

import copy
from typing import Any, Self

import numpy as np

from neurochip.compiler.synapse_kernel import SUMMED_MOST
from neurochip.engines.cpu.kernels.delivery import deliver
from neurochip.engines.cpu.kernels.folding import fold_sums
from neurochip.engines.cpu.kernels.records import FLIGHT, aligned_zeros, poke_of
from neurochip.engines.cpu.layout import Layout
from neurochip.engines.cpu.synapse_table import SynapseTable
from neurochip.support.arrays import Array

ARRIVAL = np.dtype(
    [("step", np.int64), ("receptor", np.int64), ("neuron", np.int64), ("amount", float)]
)


class PendingInput:
    """`inputs` holds the next step's input, and `flight` the spikes due after that.

    Spikes that were sent through an earlier wiring are `arrivals`: plain amounts, by step.
    """

    def __init__(self, layout: Layout, wiring: SynapseTable, number: Any) -> None:
        self.layout, self.wiring = layout, wiring
        self.inputs = aligned_zeros(wiring.accumulators, number)
        self.most = np.inf if self.inputs.dtype.kind == "f" else SUMMED_MOST
        self.flight = np.empty((layout.shards, 0), FLIGHT)
        self.in_flight = np.zeros(layout.shards, np.int64)
        self.arrivals = np.empty(0, ARRIVAL)
        # What a machine that is not ideal has besides.
        self.state: dict[str, Array] = {}

    def make_room(self) -> None:
        """For several windows in which every neuron fires."""
        needed = int(self.in_flight.max()) + 4 * self.layout.neurons * self.layout.window
        if self.flight.shape[1] < needed:
            flight = np.empty((self.layout.shards, 2 * needed), FLIGHT)
            flight[:, : self.in_flight.max()] = self.flight[:, : self.in_flight.max()]
            self.flight = flight

    def emptied(self) -> "PendingInput":
        return PendingInput(self.layout, self.wiring, self.inputs.dtype)

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.inputs = aligned_zeros(self.inputs.size, self.inputs.dtype)
        twin.inputs[:] = self.inputs
        twin.flight = self.flight[:, : self.in_flight.max()].copy()
        twin.in_flight = self.in_flight.copy()
        twin.state = {name: array.copy() for name, array in self.state.items()}
        return twin

    def changing(self) -> list[Array]:
        """The arrays that have to be set back for a new start, besides the loop's own."""
        return []

    def validate(self) -> None:
        """Raise ValueError if a `state` from a file could lead a kernel astray."""

    def pokes(self, start: int, stop: int) -> Array:
        """The arrivals of steps `start + 1` to `stop`."""
        due = self.arrivals[slice(*np.searchsorted(self.arrivals["step"], [start, stop], "right"))]
        pokes = np.empty(due.size, poke_of(self.inputs.dtype))
        pokes["step"], pokes["neuron"], pokes["value"] = due["step"], due["neuron"], due["amount"]
        pokes["address"] = self.inputs.ctypes.data + self._accumulators(due) * self.inputs.itemsize
        pokes["adds"] = 1
        return pokes

    def drained(self, step: int) -> Array:
        """Everything that arrives from `step` on, as arrivals."""
        twin, wiring, neurons = self.copy(), self.wiring, self.layout.neurons
        found = [self.arrivals[self.arrivals["step"] > step]]
        while True:
            found.append(twin.take_arrivals(step))
            if not twin.in_flight.any():
                return np.concatenate(found)
            step += 1
            for shard, flight in enumerate(twin.flight):
                count = twin.in_flight[shard]
                twin.in_flight[shard] = deliver(
                    wiring.runs, wiring.synapses, flight, count, step, twin.inputs, self.most
                )
            fold_sums(wiring.folds, twin.inputs, 0, neurons)

    def take_arrivals(self, step: int) -> Array:
        """Empty `inputs`, which are those of `step`."""
        filled = np.flatnonzero(self.inputs)
        arrivals = np.empty(filled.size, ARRIVAL)
        arrivals["step"], arrivals["amount"] = step, self.inputs[filled]
        arrivals["receptor"], arrivals["neuron"] = np.divmod(filled, max(self.layout.neurons, 1))
        self.inputs[filled] = 0
        return arrivals

    def expect(self, arrivals: Array, step: int) -> None:
        """Take over the arrivals of an earlier wiring, at `step`."""
        arrivals["amount"] = np.minimum(arrivals["amount"], self.most)
        now = arrivals[arrivals["step"] == step]
        self.inputs[self._accumulators(now)] = now["amount"]
        later = arrivals[arrivals["step"] > step]
        self.arrivals = later[np.argsort(later["step"], kind="stable")]

    def _accumulators(self, arrivals: Array) -> Array:
        return arrivals["receptor"] * self.layout.neurons + arrivals["neuron"]
