"""The pathways that rewire: planning them, and reading their plans."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from neurochip.compiler import rewiring
from neurochip.compiler.circuit import Circuit, Group, Pathway
from neurochip.compiler.losses import Ledger
from neurochip.compiler.quantizer import Quantizer
from neurochip.compiler.rewiring import REMOVES, RewiringPlan, invalid
from neurochip.model.connectivity import Synapses, joined
from neurochip.model.network import Epoch
from neurochip.model.originals import SPYNNAKER
from neurochip.model.parts import Projection
from neurochip.support.errors import Refusal
from neurochip.support.grouping import grouped
from neurochip.support.memo import Memo


def with_plans(
    circuit: Circuit, family: Quantizer, longest_delay: Mapping[str, int], memo: Memo
) -> Circuit:
    """Circuits come in the order of time. `longest_delay` is that of each source's synapses."""
    groups, epoch = circuit.groups, circuit.epoch
    rewired = [x for x in circuit.pathways.values() if x.projection.rewiring]
    _require_unchanged(epoch, {x.projection.label: x.projection for x in rewired}, memo)
    onto, runs, planned = grouped(rewired, lambda x: x.projection.post), {}, {}
    for label, own in onto.items():
        rewiring.check_together([x.projection for x in own], groups[label].population)
        incoming = circuit.pathways_onto[label]
        runs[label] = family.rewired_run(groups[label], incoming, longest_delay[label])
    for label, own in onto.items():
        recent = own[0].projection.rewiring and own[0].projection.rewiring.partner == "recent"
        senders = tuple(
            (pre, int(family.senders_run(groups[pre], runs.get(pre), longest_delay[pre])))
            for pre in (x.projection.pre for x in (circuit.pathways_onto[label] if recent else own))
        )
        given = (
            runs[label],
            senders,
            _seed(own, epoch),
            epoch.network.dt,
            family.rewires_on_firmware,
        )
        for pathway in own:
            name = pathway.projection.label
            planned[name] = memo(("rewiring", name), _with_plan, pathway, *given)
    return replace(circuit, pathways={**circuit.pathways, **planned}) if planned else circuit


def _require_unchanged(epoch: Epoch, now: Mapping[str, Projection], memo: Memo) -> None:
    """The slots of a population could not follow such a change."""
    # They may change at step 0, and the last version there is kept for the rest of the segment.
    before = memo("rewired", lambda *_: now, epoch.segment, None if epoch.start else now)
    if not epoch.start:
        memo("rewired", lambda *_: now, epoch.segment, None)
    for label, part in {**before, **now}.items():
        if now.get(label) is not before.get(label):
            cause = "Its synapses rewire, and it is made or changed while the network runs."
            raise Refusal(f"{part} cannot change", cause, "Reset the network first.", part.origin)


def _with_plan(
    pathway: Pathway,
    run: int,
    senders: Sequence[tuple[str, int]],
    seed: int,
    dt: float,
    on_firmware: bool,
) -> Pathway:
    part, rule = pathway.projection, pathway.projection.rewiring
    assert rule
    attempts, period = rewiring.pace_of(part, dt)
    plan = RewiringPlan(
        first=part.synapses.gather().pre.size,
        templates=rewiring.new_delays(rule, dt).size,
        run=int(run),
        senders_runs=dict(senders),
        attempts=attempts,
        period=period,
        seed=seed,
        chances=rewiring.chances_of(part),
        per_column=min(-(-(2**32) // rewiring.grid_of(rule)[1]), 2**32 - 1),
        on_firmware=on_firmware,
    )
    ledger, rate = Ledger(pathway, "discretize"), attempts / period / dt * 1000
    if (error := abs(rate / rule.rate - 1)) > 1e-3:
        message = f"It makes {rate:.4g} attempts in a second, and not {rule.rate:.4g}."
        remedy = "Give a whole number of attempts in a step, or of steps for an attempt."
        ledger.record("time-rounding", message, 0, float(error), remedy, "warning")
    if on_firmware and attempts > 1:
        message = (
            "The firmware fetches a source's row before it has written back the last one. Where "
            "two attempts in a row change the same row, the first change is lost."
        )
        remedy = f"With at most {1000 / dt:g} attempts in a second, none is."
        ledger.record("vendor-defect", message, 0, 0.0, remedy, "note")
    if on_firmware and pathway.plastic and "eligibility" in pathway.plastic.rule.synapse:
        message = "The firmware holds a synapse's eligibility to the threshold, and not its weight."
        differ = rule.p_weak != rule.p_strong
        remedy = (
            "Give weak and strong synapses the same chance of removal, or use the target generic."
        )
        ledger.add("vendor-defect", message, differ, 0.0, remedy, "warning")
    return replace(pathway, rewiring=plan, findings=(*pathway.findings, *ledger))


def _seed(pathways: Sequence[Pathway], epoch: Epoch) -> int:
    for rule in (x.projection.rewiring for x in pathways):
        if rule and rule.seed is not None:
            return int(rule.seed)
    seed = [epoch.network.seed, zlib.crc32(f"rewiring {pathways[0].projection.post}".encode())]
    # After a reset sPyNNaker loads the same seeds again.
    seed += [] if epoch.network.framework == SPYNNAKER else [epoch.segment]
    return int(np.random.SeedSequence(seed).generate_state(1)[0])


def rewired_onto(circuit: Circuit, label: str) -> list[Pathway]:
    """In the order in which slots number them."""
    return [x for x in circuit.pathways_onto.get(label, ()) if x.projection.rewiring]


def first_synapses(pathway: Pathway) -> Synapses:
    assert pathway.rewiring
    return Synapses(*(x[: pathway.rewiring.first] for x in pathway.synapses.gather()))


def when_full(pathway: Pathway, senders: int) -> Synapses:
    """The first synapses, and as many more as fill the slots: one at least in every row."""
    plan, rule, size = pathway.rewiring, pathway.projection.rewiring, pathway.stats.fan_in.size
    assert plan and rule
    each = int(np.clip(np.ceil(rule.slots * min(plan.run, size) / senders), 1, rule.slots))
    starts, first = np.arange(0, size, plan.run), first_synapses(pathway)
    held = np.zeros((senders, starts.size, 1), np.int64)
    np.add.at(held, (first.pre, first.post // plan.run), 1)
    pre, run, place = np.nonzero(np.arange(each) >= held)
    post = starts[run] + (pre * each + place) % np.minimum(size - starts, plan.run)[run]
    new = (np.full(pre.size, column[-1]) for column in pathway.synapses.gather()[2:])
    return joined([first, Synapses(pre.astype(np.int32), post.astype(np.int32), *new)])


class Removal(NamedTuple):
    """A weight in stored units, and the draws up to which a weaker or other synapse is removed."""

    threshold: float
    weak: int
    strong: int


def one_unit(pathway: Pathway, post: Group) -> float:
    """The model weight of one unit of input."""
    units = post.each(post.weight_unit(pathway.receptor))
    if np.ptp(units):
        cause = "Its weights have another scale on each cell, and all new ones are stored alike."
        remedy = f"Give the cells of {post.population.label!r} the same cm and time constants."
        raise invalid(pathway.projection, cause, remedy)
    return float(units[0])


def removal_of(pathway: Pathway, post: Group, whole: bool) -> Removal:
    """With `whole` weights the threshold is rounded as they are, so an equal one is not weak."""
    rule = pathway.projection.rewiring
    assert rule
    step = one_unit(pathway, post) * (pathway.plastic.weight_step if pathway.plastic else 1)
    threshold = float(rule.threshold) / step
    threshold = min(np.rint(threshold), 2**31) if whole else threshold
    return Removal(threshold, int(rule.p_weak * REMOVES), int(rule.p_strong * REMOVES))


def in_order_of_arrival(circuit: Circuit, label: str) -> list[Pathway]:
    """The order in which a core that rewires takes a step's spikes, after its own."""
    onto = circuit.pathways_onto[label]
    learns = any(x.plastic and not x.modulates for x in onto)
    heard = [x for x in onto if learns or not x.modulates]
    order = {name: k for k, name in enumerate(circuit.groups)}
    return sorted(heard, key=lambda x: (not x.modulates, order[x.projection.pre]))


def pinned_runs(circuit: Circuit) -> dict[str, int]:
    """The populations whose cores the firmware's draws depend on, with their neurons on each."""
    return {
        label: run
        for pathway in circuit.pathways.values()
        if (plan := pathway.rewiring) and plan.on_firmware
        for label, run in (*plan.senders_runs.items(), (pathway.projection.post, plan.run))
    }
