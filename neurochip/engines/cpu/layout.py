"""Where each population lies among all neurons, and which thread owns which."""

from collections.abc import Mapping, Set
from dataclasses import dataclass

import numpy as np

from neurochip.compiler.circuit import Circuit, Group
from neurochip.engines.cpu.kernels.records import LANES
from neurochip.support.arrays import Array
from neurochip.support.errors import Refusal
from neurochip.support.mpi import world
from neurochip.support.threads import processors

_LONGEST_WINDOW = 16
# In neuron updates for each step. With less, meeting costs more than a thread saves.
_WORK_FOR_A_THREAD = 12_000


def padded(size: int) -> int:
    return -(-size // LANES) * LANES


@dataclass(frozen=True, eq=False)
class Layout:
    """Populations are only ever appended, so a neuron keeps its number when a network grows.

    The accumulator of a neuron's receptor r is `r * neurons + neuron`. Shard k owns the neurons
    from `bounds[k]` to `bounds[k + 1]`. Shards trade spikes every `window` steps.
    This process has the shards `own`. The populations that are `modulated` have two more receptors.
    """

    first: Mapping[str, int]
    neurons: int
    receptors: int
    bounds: Array
    window: int
    own: range
    modulated: Set[str]

    @classmethod
    def of(cls, circuit: Circuit, threads: int | None, running: "Layout | None") -> "Layout":
        """The shards of a `running` layout stay, since each rank has the state of its own."""
        groups = circuit.groups
        edges = np.cumsum([0, *(padded(group.population.size) for group in groups.values())])
        first = dict(zip(groups, edges.tolist(), strict=False))
        modulated = {item.projection.post for item in circuit.pathways.values() if item.modulates}
        cells = {label: group.population.cell for label, group in groups.items()}
        receptors = [len(x.inputs if k in modulated else x.receptors) for k, x in cells.items()]
        ranks = world()
        if coupled := [x.projection for x in circuit.pathways.values() if x.has_equations]:
            # Their code reaches the state of the cells at both ends, in the order of the synapses.
            if ranks.size > 1:
                cause, remedy = "Its synapses are defined by equations.", "Run it in one process."
                raise Refusal(f"{coupled[0]} cannot be shared by MPI ranks", cause, remedy)
            bounds = np.array([0, edges[-1]])
        elif running:
            bounds = np.append(running.bounds[:-1], edges[-1])
        else:
            bounds = _bounds(circuit, edges, threads or (1 if ranks.size > 1 else None), ranks.size)
        each = (bounds.size - 1) // ranks.size
        # A synapse that changes must see each spike in its own step.
        delays = [
            1 if item.changes else item.stats.shortest_delay for item in circuit.pathways.values()
        ]
        window = min([_LONGEST_WINDOW, *delays]) if bounds.size > 2 else 1
        return cls(
            first,
            int(edges[-1]),
            max(receptors, default=0),
            bounds,
            window,
            range(ranks.rank * each, (ranks.rank + 1) * each),
            modulated,
        )

    @property
    def shards(self) -> int:
        return self.bounds.size - 1

    def span(self, group: Group) -> slice:
        first = self.first[group.population.label]
        return slice(first, first + group.population.size)

    def own_part(self, span: slice) -> slice:
        """The neurons of a span that this process has, counted from its start."""
        ends = np.clip(self.bounds[[self.own.start, self.own.stop]], span.start, span.stop)
        return slice(*(ends - span.start).tolist())


def _bounds(circuit: Circuit, edges: Array, threads: int | None, ranks: int) -> Array:
    """Cuts between blocks that give each thread of each rank about the same work."""
    if not edges[-1] or threads == ranks == 1:
        return np.array([0] * ranks + [edges[-1]])
    work, divisible = np.zeros(edges[-1]), np.ones(edges[-1], bool)
    spans, dt = {}, circuit.epoch.network.dt
    for first, (label, group) in zip(edges, circuit.groups.items(), strict=False):
        size = group.population.size
        spans[label] = slice(first, first + size)
        if group.rule:
            work[spans[label]] = 1 if group.rule.inputs else 8
        if group.generator_size:
            divisible[spans[label]] = np.arange(size) % group.generator_size == 0
    for pathway in circuit.pathways.values():
        if pathway.rewiring:
            own = divisible[spans[pathway.projection.post]]
            own &= np.arange(own.size) % pathway.rewiring.run == 0
        # An event costs about as much as a neuron's step, and inhibitory cells tend to fire more.
        rate = 6 if pathway.projection.receptor == "inhibitory" else 2
        work[spans[pathway.projection.post]] += pathway.stats.fan_in * rate * dt / 1000
    cuts = LANES * np.flatnonzero(divisible[::LANES])
    before = np.concatenate([[0], np.cumsum(work)])
    shards = ranks * (threads or int(np.clip(before[-1] // _WORK_FOR_A_THREAD, 1, processors())))
    shares = before[-1] * np.arange(1, shards) / shards
    bounds = np.array([0, *cuts[np.abs(before[cuts] - shares[:, None]).argmin(axis=1)], edges[-1]])
    return np.unique(bounds) if ranks == 1 else bounds
