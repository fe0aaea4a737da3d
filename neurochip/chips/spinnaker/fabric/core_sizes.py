"""How many neurons a SpiNNaker core may hold, if every delay is to be in reach."""

from collections.abc import Iterator
from typing import Self

import numpy as np

from neurochip.chips.spinnaker.fabric.limits import limits_of
from neurochip.mapper.graph import Edge, Graph
from neurochip.model.target import Target
from neurochip.support.arrays import Array
from neurochip.support.copying import copy_with_own
from neurochip.support.errors import Refusal
from neurochip.support.findings import Finding

_NO_STAGE = " A plastic synapse takes no delay core, and needs a slot to spare."


class CoreSizes:
    """The most neurons on a core of each node. They only ever fall, so settling them ends."""

    def __init__(self, graph: Graph, target: Target) -> None:
        self._graph, self._target, self.limits = graph, target, limits_of(target)
        self._reasons: dict[int, str] = {}
        self._most = []
        for node in graph.nodes:
            most = self.limits.neurons if node.role == "neuron" else self.limits.sources
            # A synapse keeps a bit for its delay, however many the receptor takes.
            most = min(most, self.limits.neurons_with_slots(2, node.receptors))
            if min(node.generator_size, node.size) > most:
                cause = (
                    f"{node.generator_size:,} sources share a generator, and a core holds {most}."
                )
                remedy = f"Set neurons_per_core to {most} or fewer."
                raise Refusal(f"{node} does not fit {target.name}", cause, remedy, node.origin)
            self._most.append(node.generator_size or min(most, node.most_per_core or most))
        self._outgoing: list[list[Edge]] = [[] for _ in graph.nodes]
        for edge in graph.edges:
            if edge.count:
                self._outgoing[edge.pre].append(edge)
                # Behind a delay core, what a synapse learns would depend on the split.
                if edge.plastic or edge.modulates:
                    self._widen_ring(edge, edge.slots)

    def copy(self) -> Self:
        return copy_with_own(self, "_most", "_reasons")

    def sizes(self, node: int) -> Array:
        """The neurons on each of a node's cores: as even as the generators allow."""
        size, most = self._graph.nodes[node].size, self._most[node]
        cores = -(-size // most)
        if self._graph.nodes[node].generator_size:
            return np.minimum(size - most * np.arange(cores), most)
        return size // cores + (np.arange(cores) < size % cores)

    def lower(self, node: int, most: int, reason: str) -> bool:
        if self.sizes(node).max() <= most:
            return False
        if (own := self._graph.nodes[node]).generator_size:
            cause = (
                f"Its cells share a random generator in groups of {own.generator_size}, and a core "
                f"can hold only {most} of them, {reason}."
            )
            remedy = f"Give the population itself neurons_per_core={most}, as a hint."
            raise Refusal(f"{own} does not fit {self._target.name}", cause, remedy, own.origin)
        self._most[node], self._reasons[node] = most, reason
        return True

    def settle(self) -> None:
        # Receivers first: narrowing them may spare their senders a delay core.
        senders = range(len(self._graph.nodes))
        while any(map(self._fit_stages, senders)) or any(map(self._fit_delay_core, senders)):
            pass

    def findings(self) -> Iterator[Finding]:
        for k, reason in sorted(self._reasons.items()):
            node = self._graph.nodes[k]
            message = f"A core holds at most {self._most[k]} of its neurons, {reason}."
            yield node.finding("neurons-per-core", message, node.size)

    def _delayed(self, sender: int) -> list[tuple[Edge, int]]:
        """The projections that need the sender's delay core, with each length of stage."""
        return [
            (edge, slots)
            for edge in self._outgoing[sender]
            for size in sorted(set(self.sizes(edge.post).tolist()))
            if (slots := self.limits.ring_slots(size, self._graph.nodes[edge.post].receptors))
            < edge.longest_delay
        ]

    def _fit_stages(self, sender: int) -> bool:
        """A delay core has one length of stage: the slots of every core that it feeds."""
        delayed = self._delayed(sender)
        for edge, _ in delayed:
            if self._widen_ring(edge, -(-edge.longest_delay // (self.limits.delay_stages + 1))):
                return True
        longest_stage = max((slots for _, slots in delayed), default=0)
        return any(self._widen_ring(edge, longest_stage) for edge, _ in delayed)

    def _fit_delay_core(self, sender: int) -> bool:
        edges = [edge for edge, _ in self._delayed(sender)]
        if not edges:
            return False
        edge = max(edges, key=lambda edge: edge.longest_delay)
        most = self.limits.sources_with_delay_core(edge.longest_delay)
        if self.sizes(sender).max() <= most:
            return False
        if not most or self._graph.nodes[sender].generator_size:
            return self._widen_ring(edge, edge.longest_delay)
        reason = f"so that its delay core has the memory for {edge.longest_delay:,} steps"
        return self.lower(sender, most, reason)

    def _widen_ring(self, edge: Edge, slots: int) -> bool:
        most = self.limits.neurons_with_slots(slots, self._graph.nodes[edge.post].receptors)
        if not most:
            raise Refusal(
                f"{edge} does not fit {self._target.name}",
                f"Its delay of {edge.longest_delay:,} steps needs a core with {slots:,} slots, "
                f"which none has.{_NO_STAGE * edge.plastic}",
                "Use a longer step, or shorter delays.",
                edge.origin,
            )
        reason = f"to reach the {edge.longest_delay:,} steps of delay in {edge.label!r}"
        return self.lower(edge.post, most, reason)
