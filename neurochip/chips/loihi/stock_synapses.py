"""What cells that are built from stock ones ask of the projections between them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from neurochip.chips.loihi import learning
from neurochip.chips.loihi.stock_cells import LEAD, construction_of
from neurochip.compiler.adjustments import delayed, with_delays_from
from neurochip.compiler.circuit import Group, Pathway
from neurochip.compiler.losses import Ledger
from neurochip.model.dynamics import Hebbian, Learning, PairSTDP
from neurochip.model.lava_rules import LavaRule
from neurochip.model.parts import Projection
from neurochip.model.target import Target
from neurochip.support.findings import STOCK_CELLS, Finding, Severity

# In ms. A spike that is later than this is a warning.
_SLIGHT = 0.25
# Wiring STDP for a board blurs its window for so many steps, and this share of a time constant.
_MOST_BLURRED, _BLURRED_SHARE = 4, 0.25
_REMEDY = "The target loihi2-microcode lacks this, but needs Intel's tools for a board."


@dataclass(frozen=True)
class Ends:
    """In steps: what the sender's axon and the receiver's stages take of a delay, and its hold.

    `burst` is -1 if the receiver's spikes cannot reach its synapses as they would on a board.
    Other learning runs `shift` steps behind the network, which has a `lead`.
    """

    axon: int
    stages: int
    from_host: bool
    burst: int
    lead: int = 0
    shift: int = 0


def ends_of(projection: Projection, groups: Mapping[str, Group]) -> Ends:
    pre, post = groups[projection.pre], groups[projection.post]
    made, holds = construction_of(post), np.unique(post.constants.get("dead", 0))
    ends = Ends(
        int(construction_of(pre).held),
        made.input_steps,
        not pre.population.cell.receptors,
        -1 if made.stages or holds.size > 1 else int(holds[0]) * made.held,
    )
    if not projection.dynamics:
        return replace(ends, burst=-1)
    return replace(ends, lead=lead_of(groups), shift=shift_of(groups))


def lead_of(groups: Mapping[str, Group]) -> int:
    return LEAD * any(construction_of(group).stages for group in groups.values())


def shift_of(groups: Mapping[str, Group]) -> int:
    """Learning waits for the axons."""
    return int(any(construction_of(group).held for group in groups.values()))


def between_stock_cells(pathway: Pathway, ends: Ends, dt: float, target: Target) -> Pathway:
    """The same object, if they ask nothing of it."""
    if not pathway.stats.count or pathway.modulates:
        return pathway
    if isinstance(pathway.projection.dynamics, LavaRule):
        return pathway
    if pathway.plastic:
        return _learning(pathway, ends, dt, target)
    # The host sends its spikes early instead.
    least = 1 if ends.from_host else 1 + ends.axon + ends.stages
    if (late := least - pathway.stats.shortest_delay) <= 0:
        return pathway
    longer = replace(with_delays_from(pathway, least), without_step=pathway.without_step or pathway)
    return replace(longer, findings=_lateness(pathway, late, dt))


def _learning(pathway: Pathway, ends: Ends, dt: float, target: Target) -> Pathway:
    rule, stats = pathway.projection.dynamics, pathway.stats
    assert isinstance(rule, Learning)
    delays = np.arange(stats.shortest_delay, stats.longest_delay + 1)
    pre, post, _ = learning.lags(rule, delays - pathway.added_step)
    late = max(1 + ends.axon - stats.shortest_delay, 0)
    # On a board, all of a delay lies before the synapse, and the rest of it moves each pair.
    moved = int(delays[0] + late - 1 - pre[0] + post[0])
    blurred = abs(moved) + ends.burst
    if isinstance(rule, PairSTDP):
        shortest = float(min(rule.tau_plus, rule.tau_minus)) / dt
        fits = ends.burst >= 0 and blurred <= min(_MOST_BLURRED, _BLURRED_SHARE * shortest)
    else:
        plain = isinstance(rule, Hebbian) and not (rule.modulated or ends.burst)
        fits = plain and blurred * dt <= _BLURRED_SHARE * float(getattr(rule, "tau_trace", 0))
    registers = {"straight": 1, "moved": moved, "burst": ends.burst, "start": ends.lead}
    if not (fits and delays.size == 1):
        # Further synapses take its output to a stage's cells.
        needed = 1 + ends.shift + ends.stages + bool(ends.stages)
        late = max(int((needed + pre - delays).max()), 0)
        late = min(late, target.longest_delay - stats.longest_delay)
        registers, blurred = {"shift": ends.shift, "start": ends.lead + ends.shift}, 0
    made = replace(
        delayed(pathway, late, target.longest_delay),
        without_step=pathway.without_step or pathway,
        added_step=pathway.added_step + late,
        registers=registers,
    )
    findings = _lateness(pathway, late, dt)
    if blurred and isinstance(rule, PairSTDP):
        ledger = Ledger(pathway)
        message = (
            f"As a board's synapses see the spikes, pairs within {blurred * dt:g} ms of each other "
            "teach otherwise than the rule says. The rest of its window, and its area, are kept."
        )
        ledger.record(STOCK_CELLS, message, stats.count, blurred * dt, _REMEDY, "note")
        findings += tuple(ledger)
    return replace(
        made, plastic=learning.stepped_learning(made, dt, target.name), findings=findings
    )


def _lateness(pathway: Pathway, steps: int, dt: float) -> tuple[Finding, ...]:
    if not steps:
        return ()
    least = (pathway.without_step or pathway).stats.shortest_delay + steps
    which = "Its spikes" if pathway.plastic else "Those of its spikes with the shortest delay"
    message = (
        f"{which} arrive {steps * dt:g} ms late, since they pass the stock cells that make a "
        "refractory period or a second current."
    )
    severity: Severity = "note" if steps * dt <= _SLIGHT else "warning"
    ledger, remedy = Ledger(pathway), f"Use delays of {least * dt:g} ms or more. {_REMEDY}"
    ledger.record(STOCK_CELLS, message, pathway.stats.count, steps * dt, remedy, severity)
    return tuple(ledger)
