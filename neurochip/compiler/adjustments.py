"""Carrying out a network's `tuning`: delays as it is discretized, the rest as it is quantized."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from neurochip.compiler.circuit import Circuit, Group, Pathway
from neurochip.compiler.registry import chip_of
from neurochip.model.adjustments import UNADJUSTED, Adjustment
from neurochip.model.cells import LIF, DiscreteLIF
from neurochip.model.connectivity import Connectivity, Held, Synapses, Transformed
from neurochip.model.network import Network
from neurochip.model.parameters import Fault
from neurochip.model.parts import Population, Projection
from neurochip.model.target import Target
from neurochip.model.timeline import Change
from neurochip.support.arrays import per_synapse
from neurochip.support.errors import ModelError, unknown
from neurochip.support.findings import Finding, Stage


def has_threshold(population: Population) -> bool:
    return isinstance(population.cell, LIF | DiscreteLIF)


def scales_by_neuron(population: Population, target: Target) -> bool:
    return chip_of(target).scales_by_neuron and has_threshold(population)


def is_adjustable(projection: Projection) -> bool:
    static = not (projection.dynamics or projection.rewiring)
    return static and projection.receptor in ("excitatory", "inhibitory")


def tuning_findings(network: Network, target: Target, stage: Stage) -> list[Finding]:
    """One for each adjustment that the stage makes. A tuning that does not apply is refused."""
    changes = [event.part for event in network.timeline if isinstance(event, Change)]
    parts = {
        part.label: part
        for part in (*changes, *network.parts())
        if isinstance(part, Population | Projection)
    }
    findings = []
    for label, adjustment in network.tuning.items():
        if label not in parts:
            raise unknown("label in the tuning:", label, parts)
        if fault := _fault(parts[label], adjustment, target if stage == "quantize" else None):
            raise ModelError(f"the tuning of {parts[label]} is not valid", *fault)
        findings += [
            Finding(f"tuned-{name.replace('_', '-')}", stage, str(parts[label]), _told(name, value))
            for name, value in adjustment.settings.items()
            if (name == "added_steps") == (stage == "discretize")
        ]
    return findings


def _fault(part: Population | Projection, adjustment: Adjustment, target: Target | None) -> Fault:
    if isinstance(part, Projection):
        if adjustment.settings and not is_adjustable(part):
            return "Only static synapses onto a membrane are tuned.", "Remove it."
        return adjustment.fault("projection")
    if fault := adjustment.fault("population", part.size):
        return fault
    if adjustment.threshold != 1 and not has_threshold(part):
        return "Its cells have no threshold to move.", "Remove it."
    if target and adjustment.scales is not None and not scales_by_neuron(part, target):
        return f"On {target.name}, its neurons share their scales.", "Tune again for this target."
    return None


def _told(name: str, value: Any) -> str:
    if name == "scales":
        kinds = np.unique(value)
        return f"Its neurons have {kinds.size} scales, down to {kinds[0]:.0%} of the finest."
    if name == "patterns":
        return f"Its projections keep their sums under {value.shape[1]} measured patterns of rates."
    if name == "keep_sums":
        return "Its weights are rounded so as to keep each neuron's summed input."
    return {
        "threshold": f"The distance from reset to threshold is changed by {value - 1:+.2%}.",
        "added_steps": f"Its delays are longer than written, by {value} step{'s' * (value > 1)}.",
        "gain": f"Its weights are changed by {value - 1:+.2%} before they are rounded.",
        "clip": f"The scales need hold only {value:.0%} of its largest weight.",
        "peak_input": f"The scales allow for {value:.3g} from it in a step. More may overflow.",
        "steady_input": f"The scales allow for {value:.3g} from it in each of many steps.",
    }[name]


def _mapped(synapses: Connectivity, transform: Callable[[Synapses], Synapses]) -> Connectivity:
    lazily = Transformed(synapses, transform)
    return Held(tuple(lazily.blocks())) if isinstance(synapses, Held) else lazily


def delayed(pathway: Pathway, steps: int, reach: int) -> Pathway:
    """With longer delays, as far as `reach`."""
    if not steps:
        return pathway

    return _retimed(pathway, lambda delay: np.minimum(delay, int(reach - steps)) + int(steps))


def with_delays_from(pathway: Pathway, least: int) -> Pathway:
    return _retimed(pathway, lambda delay: np.maximum(delay, int(least)))


def _retimed(pathway: Pathway, longer: Callable[[Any], Any]) -> Pathway:
    def later(block: Synapses) -> Synapses:
        return block._replace(delay=per_synapse(longer, block.delay))

    old = pathway.stats
    shortest, longest = int(longer(old.shortest_delay)), int(longer(old.longest_delay))
    stats = replace(old, shortest_delay=shortest, longest_delay=longest)
    return replace(pathway, synapses=_mapped(pathway.synapses, later), stats=stats)


def delayed_within(pathway: Pathway, steps: int, reach: int) -> Pathway:
    if steps and pathway.stats.longest_delay + steps > reach:
        cause = f"Its longest delay would be {pathway.stats.longest_delay + steps} steps."
        remedy = f"Lower added_steps, since a synapse holds {reach}."
        raise ModelError(f"the tuning of {pathway.projection} is not valid", cause, remedy)
    return delayed(pathway, steps, reach)


def _group(group: Group, adjustment: Adjustment) -> Group:
    cell: Any = group.population.cell
    threshold = cell.v_reset + adjustment.threshold * (cell.v_thresh - cell.v_reset)
    population = replace(group.population, cell=replace(cell, v_thresh=threshold))
    return replace(group, population=population)


def _pathway(pathway: Pathway, adjustment: Adjustment) -> Pathway:
    gain, old, synapses = adjustment.gain, pathway.stats, pathway.synapses

    def gained(block: Synapses) -> Synapses:
        return block._replace(weight=per_synapse(lambda weight: weight * gain, block.weight))

    stats = replace(
        old,
        summed=old.summed * gain,
        summed_most=old.summed_most * gain,
        largest=old.largest * gain * adjustment.clip,
        sample_weight=old.sample_weight * gain,
    )
    synapses = synapses if gain == 1 else _mapped(synapses, gained)
    return replace(pathway, synapses=synapses, stats=stats, keeps_sums=adjustment.keep_sums)


class Adjuster:
    """Gives a stepped circuit the parameters and weights that are to be rounded.

    A part that two circuits share is still one object afterwards.
    """

    def __init__(self) -> None:
        self._made: WeakKeyDictionary[Group | Pathway, Any] = WeakKeyDictionary()

    def __call__(self, circuit: Circuit) -> Circuit:
        tuning = circuit.epoch.network.tuning

        def once(label: str, part: Any, build: Callable[[Any, Adjustment], Any]) -> Any:
            adjustment = tuning.get(label, UNADJUSTED)
            if not adjustment.settings.keys() & {"threshold", "gain", "clip", "keep_sums"}:
                return part
            if part not in self._made:
                self._made[part] = build(part, adjustment)
            return self._made[part]

        if not tuning:
            return circuit
        return replace(
            circuit,
            groups={label: once(label, x, _group) for label, x in circuit.groups.items()},
            pathways={label: once(label, x, _pathway) for label, x in circuit.pathways.items()},
        )
