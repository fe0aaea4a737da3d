"""What SpiNNaker's cores run, and what they do in every step whatever spikes there are."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from neurochip.chips.spinnaker.fabric.cycles import CLOCK_HZ, Binary, CoreOp, prices_of
from neurochip.chips.spinnaker.history import HISTORY
from neurochip.chips.spinnaker.poisson import FAST, FASTER, SLOW
from neurochip.mapper.activity import current_edges
from neurochip.mapper.graph import Edge, Graph, Node
from neurochip.mapper.mapping import CorePlan
from neurochip.mapper.resources import bits_for
from neurochip.mapper.workload import CorePrices
from neurochip.support.arrays import Array

REGIMES = {SLOW: CoreOp.slow_source, FAST: CoreOp.fast_source, FASTER: CoreOp.faster_source}
# The steps of the search for a packet's sender, among 64 of them.
_USUAL_SEARCH = 6


class Chores:
    """Of the cores of one node."""

    def __init__(self, graph: Graph, node: Node, inputs: Sequence[Edge]) -> None:
        self.node = node
        learning = list(filter(learns, inputs))
        self.rule = next((edge.rule or "unnamed" for edge in learning), "")
        self._attempts = max((x.rewiring.attempts for x in inputs if x.rewiring), default=0)
        self.regime = self.constant("regime") * (node.role == "poisson")
        self._fed = self._marked(*node.fed)
        self._recorded = {name: self._marked(own) for name, own in node.recorded.items()}
        self._spikes_recorded = self._recorded.pop("spikes", self._marked())

        # For an average step: the rows that a spike fetches, and the places that input fills.
        def hertz(index: int) -> float:
            return float(np.mean(graph.nodes[index].rates))

        events = np.zeros((max((edge.receptor for edge in inputs), default=0) + 1, node.size))
        for edge in inputs:
            events[edge.receptor] += edge.fan_in * hertz(edge.pre) * graph.dt / 1000
        self._filled = -np.expm1(-events[: node.receptors]).sum(axis=0)
        senders = {edge.pre: graph.nodes[edge.pre].size * hertz(edge.pre) for edge in inputs}
        spikes, own = sum(senders.values()) or 1, float(np.mean(node.rates))
        self._rows = sum(senders[edge.pre] for edge in inputs) / spikes
        self._plastic_rows = sum(senders[edge.pre] for edge in learning) / spikes
        headed = sum(senders[edge.pre] for edge in learning if not is_bare(edge)) / spikes
        self._unfiltered = 1 if self._attempts else min(headed, 1)
        arriving = sum(edge.count * hertz(edge.pre) for edge in learning)
        self._pairings = min(own * sum(edge.count for edge in learning) / (arriving or 1), HISTORY)

    def constant(self, name: str, otherwise: int = 0) -> Array:
        """A released binary's own, for each neuron."""
        value = otherwise if self.node.code else self.node.constants.get(name, otherwise)
        return np.broadcast_to(value, self.node.size)

    def binary(self, role: str, helpers: int) -> Binary:
        split = role == "neuron" and helpers > 0
        return Binary(
            role, self.node.cell, self.rule, split, self.node.instructions, self._attempts > 0
        )

    def records_spikes(self, core: CorePlan) -> bool:
        return core.holds_neurons and bool(self._spikes_recorded[core.neurons].any())

    def counts(self, core: CorePlan, helpers: int) -> Array:
        """By operation, for a step with a sample, once all its sources and stages have started."""
        counts, neurons = np.zeros(len(CoreOp)), core.neurons
        counts[CoreOp.step], counts[CoreOp.cell] = 1, neurons.size * (core.role != "synapse")
        if core.role == "delay":
            counts[CoreOp.stage], counts[CoreOp.place] = core.stages, neurons.size * core.stages
        elif core.role == "poisson":
            for regime, operation in REGIMES.items():
                counts[operation] = np.count_nonzero(self.regime[neurons] == regime)
        elif core.role != "spike_array":
            counts[CoreOp.place] = self.node.receptors << max(bits_for(neurons.size), 1)
        if core.role == "synapse":
            counts[CoreOp.attempt] = math.ceil(self._attempts)
            counts[CoreOp.own_attempt] = counts[CoreOp.attempt] * neurons.size / self.node.size
        if core.role == "neuron":
            counts[CoreOp.transfer] = helpers
            counts[CoreOp.added_place] = helpers * counts[CoreOp.place]
            counts[CoreOp.fed_cell] = np.count_nonzero(self._fed[neurons])
            values = [np.count_nonzero(own[neurons]) for own in self._recorded.values()]
            counts[CoreOp.sample] = np.count_nonzero(values)
            counts[CoreOp.sampled_value] = sum(values)
        return counts

    def mean_prices(self, core: CorePlan, helpers: int) -> Array:
        """The fields of `CorePrices`, for a step in which some cell fires."""
        cycles, counts = prices_of(self.binary(core.role, helpers)), self.counts(core, helpers)

        def price(*names: str) -> float:
            return sum(cycles[CoreOp[name]] for name in names)

        counts[CoreOp.active_step] = 1
        counts[CoreOp.filled_place] = self._filled[core.neurons].sum()
        spike = price("firing", "spike", "sent", "listed", "displaced")
        if self.records_spikes(core):
            counts[CoreOp.recorded_step] = counts[CoreOp.recorded_layer] = 1
            counts[CoreOp.recorded_word] = -(-core.neurons.size // 32)
            spike += price("recorded_spike")
        if core.role == "poisson":
            spike += price("fast_spike" if counts[CoreOp.fast_source] else "slow_spike")
        rows = price("hit") + self._rows * price("row") + self._plastic_rows * price("plastic_row")
        plastic = price("plastic_synapse", "depression") + self._pairings * price("pairing")
        packet = price("packet", "queued") + _USUAL_SEARCH * price("search")
        # Rows that change are fetched for every packet.
        always = rows * self._unfiltered
        own = counts @ cycles, spike, packet + always, rows - always, price("synapse")
        return np.array([*own, plastic if self.rule else price("synapse")]) / CLOCK_HZ

    def _marked(self, *neurons: Array) -> Array:
        marks = np.zeros(self.node.size, bool)
        for own in neurons:
            marks[own] = True
        return marks


def learns(edge: Edge) -> bool:
    """Whether its weights change. Those that are only rewired cost what static ones do."""
    return edge.plastic and bool(edge.rule or not edge.rewiring) and not doses(edge)


def doses(edge: Edge) -> bool:
    """Whether its spikes join the history of their targets, as dopamine or as a weight's change."""
    return edge.modulates or edge.rule == "spinnaker_changer"


def is_bare(edge: Edge) -> bool:
    """Whether it is deployed without the header that a row that learns has even if it is empty."""
    return "recurrent" in edge.rule


def chores_of(graph: Graph) -> list[Chores]:
    inputs: list[list[Edge]] = [[] for _ in graph.nodes]
    for edge in current_edges(graph):
        inputs[edge.post].append(edge)
    return [Chores(graph, node, own) for node, own in zip(graph.nodes, inputs, strict=True)]


def helpers_of(cores: Sequence[CorePlan]) -> Counter[int]:
    """By the position of a neuron core, how many synapse cores it has."""
    return Counter(core.source for core in cores if core.role == "synapse")


def prices(cores: Sequence[CorePlan], graph: Graph) -> CorePrices:
    chores, helpers = chores_of(graph), helpers_of(cores)
    own = [chores[core.node].mean_prices(core, helpers[k]) for k, core in enumerate(cores)]
    return CorePrices(*np.reshape(own, (-1, len(CorePrices._fields))).T)
