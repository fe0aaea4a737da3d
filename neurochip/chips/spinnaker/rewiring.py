"""Which populations SpiNNaker can rewire, and in what runs of cells."""

from collections.abc import Sequence

from neurochip.chips.spinnaker.fabric.limits import SpinnakerLimits
from neurochip.chips.spinnaker.learning import binary_suffix
from neurochip.compiler.circuit import Group, Pathway
from neurochip.compiler.rewiring import MOST_IN_A_RUN
from neurochip.model.parts import Projection
from neurochip.support.errors import Refusal

# For the rule of a synapse core and each way to pick a source, the way that its binary is named
# after. That for nearest pairs was built with the other way than its name says.
_AS_NAMED = {"random": "random", "recent": "recent"}
_BINARIES = {
    "": _AS_NAMED,
    "stdp_mad_pair_additive": _AS_NAMED,
    "stdp_mad_nearest_pair_additive": {"recent": "random"},
    "stdp_izhikevich_neuromodulation_pair_additive": _AS_NAMED,
}
# A slot names its source's core in a byte.
_MOST_SENDING_CORES = 255
# Few enough to fit a core under any learning rule.
_SENDING_NEURONS = 64
_ELSEWHERE = "or use the target generic."


def _unfit(projection: Projection, cause: str, remedy: str) -> Refusal:
    return Refusal(f"{projection} cannot rewire on spinnaker", cause, remedy, projection.origin)


def rewired_run(
    limits: SpinnakerLimits, group: Group, incoming: Sequence[Pathway], longest_out: int
) -> int:
    """The cells on each core. Rewired synapses never pass through a delay core."""
    lead = next(x for x in incoming if x.projection.rewiring)
    assert lead.projection.rewiring
    recent = lead.projection.rewiring.partner == "recent"
    _check_rule(lead, incoming)
    if recent:
        _check_arrivals(lead.projection, incoming)
    direct = [x for x in incoming if recent or x.plastic or x.projection.rewiring]
    longest = max(direct, key=lambda x: x.stats.longest_delay)
    receptors = len(group.population.cell.receptors)
    most = limits.neurons_with_slots(longest.stats.longest_delay + 1, receptors)
    if not most:
        cause = f"{longest.projection} has a delay of {longest.stats.longest_delay} steps."
        raise _unfit(lead.projection, cause, f"Give it shorter delays, {_ELSEWHERE}")
    return group.generator_size or _run(limits, group, min(most, MOST_IN_A_RUN), longest_out)


def senders_run(limits: SpinnakerLimits, group: Group, run: int | None, longest_out: int) -> int:
    """The cells on each core of a source, which has a `run` already if it is rewired itself."""
    population = group.population
    needed = -(-population.size // _MOST_SENDING_CORES)
    usual = max(_SENDING_NEURONS, needed) if population.cell.receptors else limits.neurons
    usual = min(population.hints.neurons_per_core or usual, limits.neurons)
    run = run or group.generator_size or _run(limits, group, usual, longest_out)
    if run < needed:
        raise Refusal(
            f"{population} cannot send synapses that rewire on spinnaker",
            f"It has {run} cells on a core, and a slot can name {_MOST_SENDING_CORES} cores.",
            f"Split it into smaller populations, {_ELSEWHERE}",
            population.origin,
        )
    return run


def _run(limits: SpinnakerLimits, group: Group, most: int, longest_out: int) -> int:
    if longest_out > limits.ring_slots(limits.neurons, receptors=2):
        most = min(most, limits.sources_with_delay_core(longest_out) or most)
    return min(most, group.population.hints.neurons_per_core or most)


def partner_in_name(pathway: Pathway) -> str | None:
    """The way to pick a source under which sPyNNaker finds its binary, if it has one."""
    assert pathway.projection.rewiring
    ways = _BINARIES.get(binary_suffix(pathway) if pathway.plastic else "", {})
    return ways.get(pathway.projection.rewiring.partner)


def _check_rule(lead: Pathway, incoming: Sequence[Pathway]) -> None:
    part = lead.projection
    for other in (x for x in incoming if x.plastic and not x.modulates and not lead.plastic):
        cause = f"Its weights are fixed, and those of {other.projection} learn on the same cores."
        raise _unfit(part, cause, f"Give it the same learning rule, {_ELSEWHERE}")
    if not partner_in_name(lead):
        cause = "sPyNNaker has no binary for that with its learning rule."
        remedy = 'Use additive PairSTDP, or additive NearestPairSTDP with the partner "recent".'
        raise _unfit(part, cause, remedy)


def _check_arrivals(lead: Projection, incoming: Sequence[Pathway]) -> None:
    """The firmware remembers a spike once for each row that it fetches for it."""
    remedy = f'Pick partners at "random", {_ELSEWHERE}'
    senders = [x.projection.pre for x in incoming]
    for label in (x for x in senders if senders.count(x) > 1):
        cause = f"It picks recent spikes, and those of {label!r} come by several projections."
        raise _unfit(lead, cause, remedy)
