"""Making up for the step that a spike between two cells gains on a chip.

A model's cell fires at the end of the step in which it crosses, and a chip counts a delay from the
start of that step.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache

from neurochip.compiler.adjustments import delayed
from neurochip.compiler.circuit import EVERY_PART, Pathway, Scales, Stepped, findings_in
from neurochip.compiler.losses import Ledger
from neurochip.compiler.quantizer import COMPENSATE, compensates
from neurochip.compiler.registry import quantizer_of
from neurochip.model.cells import LIF, CurrDelta, IzhikevichExp
from neurochip.model.equations import equations_of
from neurochip.model.network import Network
from neurochip.model.originals import SPYNNAKER
from neurochip.model.parts import Projection
from neurochip.model.target import Target
from neurochip.support.findings import Finding, Severity

ADDED_STEP, EARLY_SPIKES, LATE_SPIKES = "added-step", "early-spikes", "late-spikes"
# It names no projection, so that all of them share one finding.
_NOTE = Finding(
    ADDED_STEP,
    "discretize",
    "delays between cells",
    "Each gets one more step, since a chip counts from the start of a spike's step.",
)
# A step that is missing from a delay of fewer steps than this is a warning.
_SHORT = 10


def counts_like_a_chip(network: Network) -> bool:
    """Whether its delays count from the start of a spike's step already, as latencies do."""
    latencies = [*network.latencies.values(), *(port.latency for port in network.outputs)]
    return network.framework in ("Brian2", "Nengo", SPYNNAKER) or any(latencies)


def leaves_at_step_end(projection: Projection, network: Network) -> bool:
    """Whether the model's delay is a step longer than the same number of steps on a chip."""
    return is_later_in_nest(projection, network) and not counts_like_a_chip(network)


def is_later_in_nest(projection: Projection, network: Network) -> bool:
    """Whether a spike acts a step later in NEST than on a chip, if both are given one delay.

    A source fires at the time given, and a cell in discrete time counts whole steps as a chip does.
    A jump of v shows a step sooner than a current, which makes up for the later start. Dopamine
    meets only the spikes of cells, which are as early as its own.

    A cell that is defined by equations follows the native cell that it is like: a receptor that
    adds to the membrane's variable is a jump, and so is one whose variable has that unit and no
    dynamics, and only keeps the input for it. Any other is a current.
    """
    pre, post = (network.population(label).cell for label in (projection.pre, projection.post))
    filters = isinstance(post, LIF | IzhikevichExp) and not isinstance(post, CurrDelta)
    receptor = next((x for x in post.receptors if x.name == projection.receptor), None)
    if receptor and (equations := equations_of(post)):
        made, name = equations.definition, receptor.variable
        units = [equations.variables.get(x) for x in (name, made.membrane)]
        keeps = bool(units[0]) and units[0] == units[1] and name not in made.system.derivatives
        filters = name != made.membrane and not keeps
    return bool(pre.receptors and receptor) and filters


def is_compensated(label: str, scales: Scales) -> bool:
    """Whether the scales let a part be compensated. `quantize` checks that they are valid."""
    given = [scales.get(key) for key in (EVERY_PART, label)] if isinstance(scales, Mapping) else []
    return compensates({k: x for own in given if isinstance(own, Mapping) for k, x in own.items()})


def add_step(pathway: Pathway, target: Target, dt: float, reach: int) -> Pathway:
    """With a step more in each delay that is below `reach`."""
    if not pathway.stats.count:
        return pathway
    findings, stats = pathway.findings, pathway.stats
    if stats.longest_delay >= reach:
        # A learning rule takes one step off all of its delays to pair spikes, or off none.
        none = pathway.projection.learns or stats.shortest_delay >= reach
        findings += _out_of_reach(pathway, none, reach, dt)
        if none:
            return replace(pathway, findings=findings)
    longer = replace(delayed(pathway, 1, reach), without_step=pathway, added_step=1)
    if pathway.plastic:
        plastic = quantizer_of(target).stepped_dynamics(longer, dt)
        longer = replace(longer, plastic=plastic)
        findings += tuple(finding for finding in plastic.findings if finding not in findings)
    return replace(longer, findings=(*findings, _NOTE))


def _out_of_reach(pathway: Pathway, every: bool, reach: int, dt: float) -> tuple[Finding, ...]:
    message = (
        f"Delays of {reach} steps, the longest that its synapses hold, have no room for one more. "
        f"{'Its' if every else 'Their'} spikes arrive {dt:g} ms early."
    )
    remedy = f"Use delays of at most {(reach - 1) * dt:g} ms." * (reach > 1)
    severity: Severity = "warning" if reach < _SHORT else "note"
    ledger = Ledger(pathway, "discretize")
    ledger.record(EARLY_SPIKES, message, 0, 1 / (reach + 1), remedy, severity)
    return tuple(ledger)


def remove_steps(stepped: Stepped, scales: Scales) -> Stepped:
    """As if it had been discretized with these scales, where they switch compensation off."""
    labels = {label for label in stepped.circuits[-1].pathways if not is_compensated(label, scales)}
    labels = {label for label in labels if is_compensated(label, stepped.scales)}
    if not labels:
        return stepped

    def plain(old: Pathway) -> Pathway:
        if old.projection.label not in labels:
            return old
        own = old.without_step or old
        findings = tuple(finding for finding in own.findings if finding.code != EARLY_SPIKES)
        return replace(own, projection=old.projection, findings=findings)

    result = with_pathways(stepped, plain)
    gone = set(findings_in(stepped.circuits)) - set(findings_in(result.circuits))
    findings = tuple(finding for finding in stepped.findings if finding not in gone)
    switches = {label: {**stepped.scales.get(label, {}), COMPENSATE: 0} for label in labels}
    return replace(result, findings=findings, scales={**stepped.scales, **switches})


def with_pathways(stepped: Stepped, change: Callable[[Pathway], Pathway]) -> Stepped:
    # Cached, so that a pathway which two epochs share is still one object afterwards.
    changed = cache(change)
    circuits = tuple(
        replace(circuit, pathways={label: changed(old) for label, old in circuit.pathways.items()})
        for circuit in stepped.circuits
    )
    return replace(stepped, circuits=circuits)
