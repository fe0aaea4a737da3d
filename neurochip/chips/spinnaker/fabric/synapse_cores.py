"""Which of SpiNNaker's populations get synapse cores, and how many for each neuron core.

One synapse core gives the bits of a combined core. With several, the neuron core adds their slots
as 32-bit words: a sum that would saturate wraps instead, and carries into the next neuron.
"""

from collections.abc import Iterator

from neurochip.chips.spinnaker.fabric.limits import Inputs, SpinnakerLimits, inputs_of
from neurochip.chips.spinnaker.fabric.pricing import Priced
from neurochip.mapper.graph import Graph, Node
from neurochip.support.errors import Refusal
from neurochip.support.findings import Finding
from neurochip.support.text import counted

# Of DTCM, for the ring buffer, the currents and the senders of a core with one neuron.
_SPARE_BYTES = 2048


def required(graph: Graph, limits: SpinnakerLimits) -> list[int]:
    """For each node, those that dopamine needs or that the user asks for."""
    split = []
    for node, inputs in zip(graph.nodes, inputs_of(graph), strict=True):
        safe = 1 if node.saturation == "possible" else _most(limits)
        count = node.synapse_cores or min(node.wished_synapse_cores or 0, safe)
        if inputs.modulated or inputs.plastic or node.role != "neuron":
            count = int(inputs.modulated or inputs.apart)
        if node.code:
            _require_room(node, limits)
            count = max(count, _too_long(node, limits))
        summary = f"{node} cannot have {count} synapse cores to a neuron core"
        if count > (most := _most(limits)):
            raise Refusal(summary, "They share a chip.", f"Ask for {most} or fewer.", node.origin)
        if count > 1 and node.saturation == "possible":
            cause = "Its input might saturate in a step, and the sum of several cores would wrap."
            remedy = (
                "Ask for one, or give the activity of an emulated run where it did not saturate."
            )
            raise Refusal(summary, cause, remedy, node.origin)
        split.append(count)
    return split


def allowed(node: Node, inputs: Inputs, limits: SpinnakerLimits, least: int) -> list[int]:
    """The numbers that the mapper may choose from, none of which changes a bit."""
    asked = node.synapse_cores, node.wished_synapse_cores
    if node.role != "neuron" or asked != (None, None) or inputs.plastic or inputs.modulated:
        return [least]
    return list(range(least, 1 + (_most(limits) if node.saturation == "never" else 1)))


def findings(graph: Graph, limits: SpinnakerLimits, priced: Priced) -> Iterator[Finding]:
    for k, (node, inputs) in enumerate(zip(graph.nodes, inputs_of(graph), strict=True)):
        served = [p.source for p in priced.parts if p.role == "synapse" and p.node == k]
        each = len(served) // max(len(set(served)), 1)
        wish = node.wished_synapse_cores
        denied = node.role == "neuron" and wish not in (None, each)
        if not (served or denied):
            continue
        asked = node.synapse_cores or wish
        reason = "as was asked" if asked else "so that it keeps up"
        if denied:
            reason = "the most that fit on a chip with it"
            reason = "as the sum of several might wrap" if each == 1 else reason
            reason = "which its learning rule needs" if inputs.plastic else reason
        reason = "which its learning rule needs" if inputs.apart else reason
        reason = "which dopamine needs" if inputs.modulated else reason
        if each == 1 and _too_long(node, limits):
            reason = "as its code leaves no room for that of the synapses"
        message = f"Each of its neuron cores has {counted(each, 'synapse core')}, {reason}."
        message += f" The model asks for {wish}." * denied
        if risky := each > 1 and node.saturation != "never":
            message += " A run in which its input saturates would differ on a board."
        yield node.finding(
            "synapse-cores", message, len(served), "", "warning" if risky else "note"
        )


def _too_long(node: Node, limits: SpinnakerLimits) -> bool:
    """Whether its code does not fit a core that also has the synapses."""
    return node.code is not None and limits.itcm(node.code, split=False).fraction > 1


def _require_room(node: Node, limits: SpinnakerLimits) -> None:
    assert node.code
    headline = f"{node} does not fit a SpiNNaker core"
    if (use := limits.itcm(node.code, split=True)).fraction > 1:
        room = use.most - use.used + node.code.code_bytes
        cause = (
            f"Its equations become about {node.code.code_bytes:,} bytes of code, and a core has "
            f"room for {room:,}."
        )
        remedy = "Use the target generic, fewer equations, or a method with fewer stages (euler)."
        raise Refusal(headline, cause, remedy, node.origin)
    if (use := limits.dtcm(limits.neuron_dtcm(node, 1) + _SPARE_BYTES)).fraction > 1:
        room = use.most - use.used + node.code.data_bytes
        cause = (
            f"Its TimedArrays and tables of functions take {node.code.data_bytes:,} bytes, and a "
            f"core has room for {room:,}."
        )
        remedy = "Use the target generic, shorten the arrays, or inject a StepCurrent instead."
        raise Refusal(headline, cause, remedy, node.origin)


def _most(limits: SpinnakerLimits) -> int:
    """So many fit beside their neuron core on any chip."""
    return limits.cores - limits.system_cores - limits.ethernet_cores - 1
