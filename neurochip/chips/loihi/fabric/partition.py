"""Loihi's cores: each takes neurons for as long as the target's price for the set allows."""

import hashlib
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from neurochip.chips.loihi.fabric.limits import LoihiLimits, Pricer, limits_of
from neurochip.mapper.graph import Edge, Graph, Node
from neurochip.mapper.mapping import CorePlan, Partition
from neurochip.mapper.resources import Price, exceeded, unfit_neuron
from neurochip.model.target import Target
from neurochip.support.arrays import Array
from neurochip.support.errors import Refusal
from neurochip.support.findings import Finding


class _Filled(NamedTuple):
    neurons: Array
    senders: Array
    axons: int
    words: int

    def price(self, pricer: Pricer, outputs: Array) -> Price:
        return pricer.price(self.neurons, self.axons, self.words, int(outputs[self.neurons].sum()))


def partition(graph: Graph, target: Target, orders: list[Array]) -> Partition:
    """One pass over the synapses, which are kept at 2 or 4 bytes each until the cores are settled.

    A neuron has an output axon for each core that it reaches, which depends on how its targets
    are cut. So nodes are cut with the counts so far, and cut again where those prove too low.
    """
    limits = limits_of(target)
    first = np.cumsum([0, *(node.size for node in graph.nodes)])
    pricers = {
        k: Pricer(limits, graph, k, _incoming(graph, k))
        for k, node in enumerate(graph.nodes)
        if node.role == "neuron"
    }
    outputs, expected = np.zeros((2, first[-1]), np.int64)
    cores: dict[int, list[_Filled]] = {k: [] for k in pricers}
    overfull, rounds = set(pricers), 0
    parts: list[CorePlan] = []
    while overfull:
        for k in sorted(overfull):
            for core in cores[k]:
                outputs[core.senders] -= 1
            own = expected[first[k] : first[k + 1]]
            cores[k] = _cut(pricers[k], target, own, orders[k])
            for core in cores[k]:
                outputs[core.senders] += 1
        parts = [
            CorePlan(
                node=k,
                neurons=np.sort(core.neurons),
                role="neuron",
                use=core.price(pricer, outputs[first[k] : first[k + 1]]),
                slots=pricer.slots,
            )
            for k, pricer in pricers.items()
            for core in cores[k]
        ]
        overfull = set()
        for part in parts:
            if exceeded(part.use):
                if part.neurons.size == 1:
                    raise _refusal(graph.nodes[part.node], target, part.neurons[0], part.use)
                overfull.add(part.node)
        # A margin makes more cores and so more axons. It grows only to end a long chase.
        rounds += 1
        margin = 2.0 ** min(max(rounds - 15, -7), 0)
        expected = np.maximum(expected, outputs + (outputs * margin).astype(np.int64))
    findings = tuple(
        _cost_of_helpers(pricer, cores[k], outputs[first[k] : first[k + 1]])
        for k, pricer in pricers.items()
        if pricer.node.helpers.cells
    )
    return Partition(parts, [core.senders for own in cores.values() for core in own], findings)


def _cost_of_helpers(pricer: Pricer, cores: list[_Filled], outputs: Array) -> Finding:
    node, filled = pricer.node, 0.0
    for core in cores:
        price = pricer.price(
            core.neurons, core.axons, core.words, int(outputs[core.neurons].sum()), helped=False
        )
        shares = [used / most for used, most in price.values()]
        filled += max(core.neurons.size / (node.most_per_core or math.inf), *shares)
    message = (
        f"For {node.helpers.purpose}, each neuron is {node.compartments + node.helpers.cells} "
        f"stock cells, with {node.helpers.synapses} synapses among them. The population takes "
        f"{len(cores)} core{'s' * (len(cores) > 1)}, and would take about "
        f"{min(math.ceil(filled), len(cores))} without those."
    )
    return node.finding("helper-cells", message, node.size)


def _incoming(graph: Graph, node: int) -> list[Edge]:
    """The projections onto a node. Versions that join the same neurons are held once."""
    edges = [edge for edge in graph.edges if edge.post == node and edge.count]
    versions = Counter(edge.label for edge in edges)
    held: dict[tuple[str, int, bytes], Edge] = {}
    for edge in edges:
        key = edge.label, edge.pre, _digest(edge) if versions[edge.label] > 1 else b""
        earlier = held.get(key, edge)
        held[key] = replace(
            edge,
            longest_delay=max(earlier.longest_delay, edge.longest_delay),
            weight_bits=max(earlier.weight_bits, edge.weight_bits),
            plastic=earlier.plastic or edge.plastic,
        )
    return list(held.values())


def _digest(edge: Edge) -> bytes:
    digest = hashlib.sha256()
    for block in edge.synapses.blocks():
        digest.update(np.column_stack([block.pre, block.post]).tobytes())
    return digest.digest()


def _cut(pricer: Pricer, target: Target, outputs: Array, order: Array) -> list[_Filled]:
    node, limits = pricer.node, pricer.limits
    rest = _like_with_like(node, limits, order)
    most = min(node.most_per_core or node.size, limits.compartments)
    cores: list[_Filled] = []
    tried: dict[int, _Filled] = {}

    def fits(size: int) -> bool:
        tried[size] = _Filled(rest[:size], *pricer.inputs(rest[:size]))
        return not exceeded(tried[size].price(pricer, outputs))

    size = 1
    while rest.size:
        tried.clear()
        size = _largest(fits, size, min(most, rest.size))
        if not size:
            # `outputs` is an estimate, so only what the neuron receives can rule it out here.
            size, alone = 1, tried[1]
            price = pricer.price(alone.neurons, alone.axons, alone.words, 0)
            if exceeded(price):
                raise _refusal(node, target, rest[0], price)
        cores.append(tried[size])
        rest = rest[size:]
    return cores


def _like_with_like(node: Node, limits: LoihiLimits, order: Array) -> Array:
    """The order, but with equal profiles and thresholds together if a core could run short."""
    keys: list[Array] = [np.arange(node.size)]
    for ids, most in ((node.profiles, limits.profiles), (node.thresholds, limits.thresholds)):
        if ids is not None and most and np.unique(ids).size > most:
            keys += list(ids.reshape(node.size, -1)[order].T)
    return order[np.lexsort(keys)]


def _largest(fits: Callable[[int], bool], guess: int, most: int) -> int:
    """The largest size that fits, or 0. Strides double away from the guess, then halve."""
    low, high, size, stride = 0, most + 1, min(guess, most), 1
    while high - low > 1:
        if fits(size):
            low, size = size, min(size + stride, most)
        else:
            high, size = size, max(size - stride, 1)
        stride *= 2
        if low and high <= most:
            size = (low + high) // 2
    return low


def _refusal(node: Node, target: Target, neuron: int, price: Price) -> Refusal:
    name = exceeded(price) or ""
    remedy = "Give it fewer synapses, or use the target spinnaker."
    return unfit_neuron(node, neuron, name, price[name], target.name, remedy)
