"""A simulation's state between two steps as named arrays, in a form that no split affects."""

from collections.abc import Mapping

import numpy as np

from neurochip.engines.cpu.equation_synapses import EquationSynapses
from neurochip.engines.cpu.kernels.records import FLIGHT
from neurochip.engines.cpu.rewiring_synapses import RewiringSynapses
from neurochip.engines.cpu.simulation import Simulation
from neurochip.engines.cpu.validate_state import (
    validate_cells,
    validate_counters,
    validate_events,
    validate_pending,
    validate_synapses,
)
from neurochip.support.arrays import Array


def snapshot(simulation: Simulation) -> dict[str, Array]:
    simulation.settle()
    pending, counters = simulation.pending, simulation.counters
    state = {
        "inputs": pending.inputs[: pending.layout.receptors * pending.layout.neurons],
        "arrivals": pending.arrivals,
        "flying": _flying(simulation),
        "counts": counters.counts,
        "overflows": counters.overflows,
        "events": counters.events,
        **{f"machine_{name}": array for name, array in pending.state.items()},
    }
    if counters.faults.size:
        state["faults"] = counters.faults
    for k, cells in enumerate(simulation.cells.values()):
        state |= {f"cells{k}": cells.state, f"cells{k}_shared": cells.shared}
    for k, link in enumerate(simulation.links.values()):
        if isinstance(link, EquationSynapses | RewiringSynapses):
            state |= {f"link{k}_{n}": array for n, array in enumerate(link.changing())}
            continue
        state |= {
            f"link{k}_synapses": link.in_stream_order(link.synapses),
            f"link{k}_pres": link.pres[link.owner],
            f"link{k}_posts": link.posts,
            f"link{k}_shared": link.shared[link.owner],
            f"link{k}_ring": link.ring,
        }
    # As bytes, since a record may have no fields, or gaps between them.
    return {name: np.frombuffer(array.tobytes(), np.uint8) for name, array in state.items()}


def restore(simulation: Simulation, step: int, stored: Mapping[str, Array]) -> None:
    """Give a new simulation of the same circuit that state, or raise ValueError."""

    def read(name: str, like: Array) -> Array:
        return np.frombuffer(stored[name], like.dtype) if like.itemsize else like.ravel()

    def fill(name: str, array: Array) -> None:
        array[...] = read(name, array).reshape(array.shape)

    pending, counters = simulation.pending, simulation.counters
    simulation.step = step
    # The accumulators that follow are empty between steps, and their number depends on the threads.
    due = pending.layout.receptors * pending.layout.neurons
    pending.inputs[:due] = read("inputs", pending.inputs)[:due].reshape(due)
    pending.arrivals = read("arrivals", pending.arrivals).copy()
    flying = np.frombuffer(stored["flying"], np.int64).reshape(-1, 3)
    validate_pending(pending, flying, step, simulation.circuit.has_signed_sums)
    _launch(simulation, flying)
    fill("counts", counters.counts)
    simulation.settle()
    fill("overflows", counters.overflows)
    fill("events", counters.events)
    if counters.faults.size:
        fill("faults", counters.faults)
    validate_counters(counters)
    for name, array in pending.state.items():
        fill(f"machine_{name}", array)
    pending.validate()
    for k, cells in enumerate(simulation.cells.values()):
        # The stored state is primed already. This keeps it from being primed again.
        cells.prime()
        fill(f"cells{k}", cells.state)
        fill(f"cells{k}_shared", cells.shared)
        validate_cells(cells)
    for k, link in enumerate(simulation.links.values()):
        if isinstance(link, EquationSynapses | RewiringSynapses):
            for n, array in enumerate(link.changing()):
                fill(f"link{k}_{n}", array)
            validate_events(link) if isinstance(link, EquationSynapses) else link.validate()
            continue
        fresh = link.synapses.copy()
        link.synapses[:] = read(f"link{k}_synapses", fresh).reshape(fresh.shape)[link.ids]
        for name in ("pres", "shared"):
            for own in getattr(link, name):
                fill(f"link{k}_{name}", own)
        fill(f"link{k}_posts", link.posts)
        fill(f"link{k}_ring", link.ring)
        link.filled[:, : len(link.ring)] = link.ring.any(axis=1)
        validate_synapses(link, fresh, step)
    simulation.reload()


def _flying(simulation: Simulation) -> Array:
    """Rows of (step, neuron, count), in the order in which they were sent."""
    pending, layout = simulation.pending, simulation.layout
    rows, runs = pending.wiring.rows, pending.wiring.runs
    spikes = np.concatenate(
        [own[:n] for own, n in zip(pending.flight, pending.in_flight, strict=True)]
    )
    neurons = (rows.searchsorted(spikes["run"], "right") - 1) // layout.shards
    sent = spikes["due"].astype(np.int64) - runs["delay"][spikes["run"]]
    listed = np.zeros(layout.neurons, np.int64)
    for group in simulation.circuit.groups.values():
        listed[layout.span(group)] = group.rule is None
    _, first = np.unique(sent << 32 | listed[neurons] << 31 | neurons, return_index=True)
    return np.column_stack([sent, neurons, spikes["count"]]).astype(np.int64)[first]


def _launch(simulation: Simulation, spikes: Array) -> None:
    """Put each spike at the first of its runs that is still to come."""
    pending, shards = simulation.pending, simulation.layout.shards
    rows, delays = pending.wiring.rows, pending.wiring.runs["delay"]
    sent, neurons, counts = spikes.T
    pending.flight = np.empty((shards, len(spikes)), FLIGHT)
    for shard, flight in enumerate(pending.flight):
        run, end = (rows[neurons * shards + shard + k] for k in (0, 1))
        while (past := (run < end) & (sent + delays[run] <= simulation.step)).any():
            run += past
        left = run < end
        pending.in_flight[shard] = count = left.sum()
        columns = {"due": sent + delays[run], "run": run, "end": end, "count": counts}
        for name, column in columns.items():
            flight[name][:count] = column[left]
