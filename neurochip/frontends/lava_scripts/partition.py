"""Decides which of a script's processes are on the chip, and why each other one is on the host."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from neurochip.frontends.lava_scripts import synapses
from neurochip.frontends.lava_scripts.cells import NEURONS, cell_of, is_float, is_graded
from neurochip.frontends.lava_scripts.diversion import lava
from neurochip.frontends.lava_scripts.graph import Process
from neurochip.frontends.lava_scripts.synapses import CONNECTIONS, LEARNERS

_LONGEST_DELAY = 62
_IS_CONNECTION = re.compile("Dense|Sparse|Conv")


def hosted(nodes: Sequence[Process]) -> dict[Process, str]:
    """The nodes of the host, each with its reason."""
    host = {node: reason for node in nodes if (reason := _by_itself(node))}
    while True:
        late = _late(nodes, host)
        # Connections go first: one on the host sends at once, which can keep a neuron on the chip.
        for kinds, reason_of in ((CONNECTIONS, _of_connection), (NEURONS, _of_neuron)):
            left = [x for x in nodes if x.stock in kinds and x not in host]
            if found := {x: reason for x in left if (reason := reason_of(x, host, late))}:
                host |= found
                break
        else:
            return host


def absent_from_cores(node: Process) -> list[str]:
    """Those of its variables that hold a state which no core has."""
    absent = ["a_buff", "a_buf", "x0", "y0", "tx", "ty"]
    if node.stock in NEURONS:
        absent = [name for name in "v" if name not in cell_of(node).variables]
    return [name for name in absent if hasattr(node.process, name)]


def _by_itself(node: Process) -> str:
    if node.stock in NEURONS:
        if is_float(node) and "u" in node.watched:
            return "A reference port leads to its current, which a core keeps in other units."
    elif node.stock not in CONNECTIONS:
        return "No core runs its model." if node.stock else "It is written in Python."
    for name in absent_from_cores(node):
        if name in node.watched or node.get(name).any():
            return f"Its {name} is watched or does not start at 0, and a core does not keep it."
    if node.stock in NEURONS:
        fault = cell_of(node).fault(node.size("s_out"))
        return fault[0] if fault else ""
    if is_float(node) and synapses.takes_grades(node):
        return "It takes graded spikes in floating point."
    if "Delay" in node.stock and node.model.delays.max() > _LONGEST_DELAY:
        return f"It has delays above {_LONGEST_DELAY}."
    return _of_rule(node) if node.stock in LEARNERS else ""


def _of_rule(node: Process) -> str:
    model = node.model
    if not isinstance(
        model._learning_rule, lava("magma.core.learning.learning_rule").Loihi2FLearningRule
    ):
        return "Its rule has a third factor."
    if model.num_weight_bits != 8:
        return "It learns with weights of fewer than 8 bits."
    if np.ptp(model.x1) or any(node.get(x).any() for x in ("x2", "y1", "y2", "y3")):
        return "Its traces do not start at 0."
    fault = synapses.rule_of(node).fault(np.size(synapses.synapses_of(node).pre))
    return fault[0] if fault else ""


def _late(nodes: Sequence[Process], host: Collection[Process]) -> set[Process]:
    """Those that may need the chip's step before they send. A connection sends first."""
    late, news = set[Process](), [node for node in nodes if node not in host]
    while news:
        reached = {wire.target for node in news for wire in node.outputs} - late
        news = [x for x in reached if x in host and not _IS_CONNECTION.search(x.stock)]
        late.update(news)
    return late


def _of_connection(node: Process, host: Collection[Process], late: Collection[Process]) -> str:
    sources = [wire.source for wire in node.into("s_in")]
    targets = [wire.target for wire in node.outputs]
    if any(source in late for source in sources):
        return "Its input comes from the host, after the chip's step."
    if not sources or (len(sources) > 1 and any(x not in host for x in sources)):
        return "It has no source, or several that share its port."
    if (source := sources[0]) not in host:
        if source.stock not in NEURONS:
            return "Its source is another connection."
        if is_graded(cell_of(source)) and not synapses.takes_grades(node):
            return "It takes graded spikes as plain ones."
    if node.stock in LEARNERS:
        wires = (*node.into("s_in_bap"), *node.outputs)
        ends = {wire.target if wire.source is node else wire.source for wire in wires}
        plain = all(wire.is_straight for wire in wires) and len(node.outputs) <= 1
        taught = ends and not targets and all(x in host and x not in late for x in ends)
        if not (taught or (plain and len(ends) == 1 and all(_is_binary(x, host) for x in ends))):
            return "It learns from other spikes than those of its target on the chip."
    elif not targets:
        return "It has no target."
    for target in targets:
        on_chip = target not in host and target.stock in NEURONS
        if is_float(target) != is_float(node) if on_chip else is_float(node):
            return "It gives its sums in floating point to a process that is not on the chip."
        if target not in host and not on_chip:
            return "Its target is another connection."
    return ""


def _is_binary(node: Process, host: Collection[Process]) -> bool:
    return node not in host and node.stock in ("PyLifModelBitAcc", "PyLifResetModelBitAcc")


def _of_neuron(node: Process, host: Collection[Process], late: Collection[Process]) -> str:
    for wire in node.inputs:
        if wire.source in late or (wire.source not in host and wire.source.stock in NEURONS):
            return "It needs spikes of the same step, which pass no connection."
        if wire.source in host and wire.port != NEURONS[node.stock].ports[0]:
            return f"The host sends straight to its port {wire.port}."
    return ""
