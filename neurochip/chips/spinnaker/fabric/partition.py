"""SpiNNaker's cores: even runs of each population, and a delay core for each that needs one."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from neurochip.chips.spinnaker.fabric import synapse_cores
from neurochip.chips.spinnaker.fabric.core_sizes import CoreSizes
from neurochip.chips.spinnaker.fabric.limits import inputs_of
from neurochip.chips.spinnaker.fabric.pricing import Priced, Pricing
from neurochip.mapper.graph import Graph
from neurochip.mapper.mapping import Partition
from neurochip.mapper.resources import exceeded, unfit_neuron
from neurochip.model.target import Target
from neurochip.support.arrays import Array
from neurochip.support.findings import Finding

# Each takes a quarter of the neurons off a crowded core, so a tenth of them stay at the least.
_NARROWINGS = 8


class Spread(NamedTuple):
    """For each node, the most neurons on a core and the synapse cores of each, and the reason."""

    widths: list[int]
    helpers: list[int]
    finding: Finding


def partition(
    graph: Graph, target: Target, orders: list[Array], spread: Spread | None = None
) -> Partition:
    """One pass over the synapses, and another each time that cores prove too full."""
    widths = CoreSizes(graph, target)
    split = spread.helpers if spread else synapse_cores.required(graph, widths.limits)
    for node, most in enumerate(spread.widths if spread else ()):
        widths.lower(node, most, "so that it keeps up")
    priced = _fit(graph, target, widths, split, orders)
    if priced.crowded and (narrower := _uncrowded(graph, widths, priced)):
        widths, priced = narrower, _fit(graph, target, narrower, split, orders)
    findings = (
        *([spread.finding] if spread else []),
        *widths.findings(),
        *_crowding(graph, priced),
        *synapse_cores.findings(graph, widths.limits, priced),
    )
    return Partition(priced.parts, priced.inputs, findings)


def _fit(
    graph: Graph, target: Target, widths: CoreSizes, split: list[int], orders: list[Array]
) -> Priced:
    while True:
        widths.settle()
        sets = [
            [np.sort(run) for run in np.split(order, widths.sizes(k).cumsum()[:-1])]
            for k, order in enumerate(orders)
        ]
        priced = Pricing(graph, widths.limits, sets).priced(split)
        overfull = [part for part in priced.parts if exceeded(part.use)]
        if not overfull:
            return priced
        for part in overfull:
            name, use = part.fullest
            if part.neurons.size == 1:
                node, remedy = graph.nodes[part.node], "Give it fewer synapses."
                raise unfit_neuron(node, part.neurons[0], name, use, target.name, remedy)
            most = -(-part.neurons.size // -(-use.used // use.most))
            widths.lower(part.node, most, f"to keep within {use.most:,} {name}")


def _uncrowded(graph: Graph, widths: CoreSizes, priced: Priced) -> CoreSizes | None:
    """Sizes at which every core should have room to list its matrices, if there are any.

    Narrower cores have more room, but are also more senders to list. This forecasts both.
    """
    nodes, narrower, limits = range(len(graph.nodes)), widths.copy(), widths.limits
    matrices = np.zeros(len(nodes), np.int64)
    owners = [part.node for part in priced.parts if part.holds_neurons]
    np.maximum.at(matrices, owners, priced.matrices)
    inputs, helped = inputs_of(graph), {p.node for p in priced.parts if p.role == "synapse"}

    def fits(k: int, size: int, entries: int) -> bool:
        node = graph.nodes[k]
        slots = limits.slots(size, node.receptors, inputs[k].slots)
        cells = 0 if k in helped else limits.neuron_dtcm(node, size)
        synapses = limits.synapse_dtcm(node, inputs[k], size, slots, entries)
        return limits.dtcm(cells + synapses).fraction <= 1

    for _ in range(_NARROWINGS + 1):
        split = [narrower.sizes(k).size / widths.sizes(k).size for k in nodes]
        growth = [1.0] * len(nodes)
        for edge in graph.edges:
            growth[edge.post] = max(growth[edge.post], split[edge.pre])
        crowded = {
            k: size
            for k, node in enumerate(graph.nodes)
            if node.role == "neuron"
            for size in np.unique(narrower.sizes(k)).tolist()
            if not fits(k, size, int(matrices[k] * growth[k]))
        }
        if not crowded:
            return narrower
        for k, size in crowded.items():
            reason = "to leave DTCM for the table of the cores that it hears"
            narrower.lower(k, max(size * 3 // 4, 1), reason)
        narrower.settle()
    return None


def _crowding(graph: Graph, priced: Priced) -> Iterator[Finding]:
    cores: dict[int, list[int]] = {}
    for k in priced.crowded:
        cores.setdefault(priced.parts[k].node, []).append(k)
    remedy = "On a board, let sPyNNaker split the populations itself."
    for k, own in cores.items():
        message = (
            f"Its cores have up to {priced.matrices[own].max():,} synaptic matrices, too many to "
            "list in DTCM if every core is deployed as a Population. Spikes are unchanged."
        )
        yield graph.nodes[k].finding("crowded-core", message, len(own), remedy, "warning")
