"""Checks of a state that came from a file, so that no kernel leaves its arrays or loops for ever.

Each raises ValueError, or clears what a rule can find again. A field that is not named here is
never an index or the bound of a loop.
"""

import numpy as np

from neurochip.compiler import host_poisson
from neurochip.compiler.neuron_kernel import SPIKE_BITS
from neurochip.engines.cpu.cells import CellState
from neurochip.engines.cpu.counters import RunCounters
from neurochip.engines.cpu.equation_synapses import EquationSynapses
from neurochip.engines.cpu.pending_input import PendingInput
from neurochip.engines.cpu.plastic_synapses import PlasticSynapses
from neurochip.support.arrays import Array, require_within


def validate_pending(pending: PendingInput, flying: Array, step: int, signed: bool) -> None:
    arrivals, neurons = pending.arrivals, pending.layout.neurons
    sent, sources, counts = flying.T
    require_within("time of a spike", sent, 0, step)
    require_within("source of a spike", sources, 0, neurons - 1)
    # That of a graded spike is its value.
    counts = np.abs(counts) if signed else counts
    require_within("number of spikes", counts, 1, (1 << SPIKE_BITS) - 1)
    require_within("order of arrivals", np.diff(arrivals["step"]), 0, np.inf)
    require_within("target of an arrival", arrivals["neuron"], 0, neurons - 1)
    require_within("receptor", arrivals["receptor"], 0, pending.layout.receptors - 1)


def validate_counters(counters: RunCounters) -> None:
    for counts in (counters.counts, counters.overflows, counters.events, counters.faults):
        require_within("count", counts, 0, 2**60)
    sent, delivered, dropped = counters.events
    require_within("count of dropped events", dropped, 0, sent)
    require_within("count of delivered events", delivered, sent - dropped, np.inf if sent else 0)


def validate_cells(cells: CellState) -> None:
    if not cells.group.generator_size:
        _require_same("table", cells.shared, cells.group.shared)
    if cells.rule is host_poisson.POISSON:
        require_within("wait", cells.state["left"], 0, np.inf)
        # It only says where a search starts.
        cells.state["row"] = 0


def validate_synapses(link: PlasticSynapses, fresh: Array, step: int) -> None:
    """`fresh` has the synapses as they were built."""
    synapses = link.synapses
    fixed = {"pre", "post", "delay", "id", *link.plastic.synapses}
    for field in fixed.intersection(synapses.dtype.names or ()):
        _require_same(f"synapse's {field}", synapses[field], fresh[field])
    for records in (synapses, link.pres):
        if "last" in (records.dtype.names or ()):
            require_within("time of the last spike", records["last"], 0, step)
    if check := link.rule.check_state:
        check(synapses, link.pres, link.posts)


def validate_events(link: EquationSynapses) -> None:
    for events in link.events:
        cells = events.rows.size - 1
        require_within("number of events", events.counts, 0, cells)
        require_within("cell of an event", events.history[:, ::2], 0, cells - 1)
        require_within("number of spikes", events.history[:, 1::2], 0, (1 << SPIKE_BITS) - 1)


def _require_same(name: str, stored: Array, fresh: Array) -> None:
    if not np.array_equal(stored, fresh):
        raise ValueError(f"a stored {name} is not the network's")
