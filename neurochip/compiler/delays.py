"""A projection's first pass: its synapses are checked, and its delays become steps."""

from dataclasses import dataclass, replace

import numpy as np

from neurochip.compiler.circuit import Pathway
from neurochip.compiler.losses import Ledger, unsupported
from neurochip.compiler.mechanisms import require_switched_on
from neurochip.compiler.registry import quantizer_of, target_names
from neurochip.compiler.rewiring import require_rewiring, with_spare_synapses
from neurochip.compiler.targets import load_target
from neurochip.compiler.weight_stats import WeightStatsBuilder
from neurochip.dynamics.synapses import INPUT
from neurochip.model.cells import LoihiLIF
from neurochip.model.connectivity import Connectivity, Held, Synapses, Transformed
from neurochip.model.defined_rules import DEFINED
from neurochip.model.distributions import Distribution
from neurochip.model.dynamics import Learning
from neurochip.model.lava_cells import LavaCell
from neurochip.model.network import Network
from neurochip.model.parts import Projection
from neurochip.model.synapse_equations import SynapseEquations
from neurochip.model.target import Target
from neurochip.support.arrays import GRID_TOLERANCE, Array, for_kernel, per_synapse, varying
from neurochip.support.errors import ModelError
from neurochip.support.findings import Finding
from neurochip.support.jit import jit


@dataclass
class _Moves:
    """Delays that the grid or the target's reach moves. Sizes are in steps."""

    least: float
    rounded: int = 0
    furthest: float = 0.0
    short: int = 0
    shortest: float = np.inf
    long: int = 0
    longest: float = 0.0

    def add(self, delay: Array, rounded: Array, dt: float, reach: int) -> None:
        given, rounded = for_kernel(varying(delay), float), for_kernel(varying(rounded), np.uint16)
        short, long, moved, furthest = _moves(given, rounded, float(dt), float(self.least), reach)
        each = delay.size // given.size
        self.short, self.long = self.short + each * short, self.long + each * long
        self.rounded, self.furthest = self.rounded + each * moved, max(self.furthest, furthest)
        self.shortest = min(self.shortest, float(given.min() / dt))
        self.longest = max(self.longest, float(given.max() / dt))


@jit
def _moves(
    delay: Array, rounded: Array, dt: float, least: float, reach: int
) -> tuple[int, int, int, float]:
    """How many are too short, too long and off the grid, and how far off."""
    short = long = moved = 0
    furthest = 0.0
    for k in range(delay.size):
        steps = delay[k] / dt
        if steps < least - GRID_TOLERANCE:
            short += 1
        elif steps > reach and np.rint(np.rint(steps * 1e6) / 1e6) > reach:
            long += 1
        else:
            moved += abs(steps - rounded[k]) > GRID_TOLERANCE
            furthest = max(furthest, abs(steps - rounded[k]))
    return short, long, moved, furthest


@jit
def _in_steps(delay: Array, dt: float, reach: int) -> Array:
    steps = np.empty(delay.size, np.uint16)
    for k in range(delay.size):
        # In float32, a half step that division has moved by a hair is a half again.
        steps[k] = np.int32(np.rint(np.float32(min(max(delay[k], dt), reach * dt) / dt)))
    return steps


def stepped_pathway(projection: Projection, network: Network, target: Target, room: int) -> Pathway:
    """The blocks are held in memory if there are at most `room` synapses."""
    pre, post = network.population(projection.pre), network.population(projection.post)
    receptor = [item.name for item in post.cell.inputs].index(projection.receptor)
    dt, reach, sign = network.dt, target.longest_delay, post.cell.inputs[receptor].sign
    written = isinstance(projection.dynamics, SynapseEquations)
    _check_sum(projection, network)
    listed = projection.synapses
    if projection.rewiring:
        require_rewiring(projection, post, target)
        quantizer_of(target).check_learning_onto(projection, post)
        listed = with_spare_synapses(projection, post, pre.size, dt)
    # Equations keep their own weights, which the receptor sees only if they send to it.
    unseen = written and INPUT not in network.definition_of(projection).written

    def in_steps(delay: Array) -> Array:
        return _in_steps(for_kernel(delay, float), float(dt), reach)

    def stepped(block: Synapses) -> Synapses:
        weight = per_synapse(np.zeros_like if unseen else np.abs, block.weight)
        delay = per_synapse(in_steps, block.delay)
        return Synapses(block.pre, block.post, weight, delay)

    # The tail of a distribution may round up to one step, as it rounds anywhere else.
    drawn = isinstance(getattr(projection.synapses, "delay", None), Distribution)
    builder, moves, held = WeightStatsBuilder(post.size), _Moves(least=0.5 if drawn else 1), []
    for block in listed.blocks():
        if block.pre.size:
            check_block(block, projection, pre.size, post.size, 0 if unseen else sign)
            held.append(stepped(block))
            moves.add(block.delay, held[-1].delay, dt, reach)
            builder.add(held[-1])
            room -= block.pre.size
            if room < 0:
                held.clear()
    synapses: Connectivity = Held(tuple(held))
    if room < 0:
        synapses = Transformed(listed, stepped)
    dynamics = projection.dynamics
    stats = builder.stats(dynamics.largest if isinstance(dynamics, Learning) else 0.0)
    pathway = Pathway(projection, receptor, synapses, stats)
    pathway = replace(pathway, findings=_findings(pathway, moves, dt, target))
    if not (dynamics or (pathway.modulates and quantizer_of(target).relays_modulators)):
        return pathway
    fault = dynamics.fault(stats.count, "synapse") if dynamics else None
    if dynamics and pathway.modulates:
        fault = f"It has dynamics, and the receptor {projection.receptor!r}.", "Make it static."
    if fault:
        raise ModelError(f"{projection} is not valid", *fault, projection.origin)
    if written and not quantizer_of(target).programs_synapses:
        raise unsupported(projection, target.name)
    quantizer_of(target).check_learning_onto(projection, post)
    if written:
        return pathway  # Its code is made once the groups at its ends are.
    if isinstance(dynamics, DEFINED) and quantizer_of(target).programs_synapses:
        require_switched_on(projection, dynamics, target)
        return pathway  # It is only being judged, and runs once it is written as equations.
    plastic = quantizer_of(target).stepped_dynamics(pathway, dt)
    return replace(pathway, plastic=plastic, findings=(*pathway.findings, *plastic.findings))


def _check_sum(projection: Projection, network: Network) -> None:
    if not (projection.floored or projection.summed_with):
        return
    other = {x.label: x for x in network.projections}.get(projection.summed_with)
    cause, remedy = "", "Leave `floored` and `summed_with` out."
    if projection.dynamics or not isinstance(
        network.population(projection.post).cell, LoihiLIF | LavaCell
    ):
        cause = "Only static synapses onto cells that are given by Loihi's integers are floored."
    elif projection.summed_with and not (
        other
        and (other.pre, other.post, other.floored)
        == (projection.pre, projection.post, projection.floored or -1)
        and other.receptor
        == projection.receptor.replace("inhibitory", "excitatory")
        != projection.receptor
    ):
        cause = "It is not the inhibitory half of an excitatory projection with its ends and bits."
    if cause:
        raise ModelError(f"{projection} is not valid", cause, remedy, projection.origin)


def check_block(block: Synapses, projection: Projection, pre: int, post: int, sign: int) -> None:
    def invalid(cause: str, remedy: str) -> ModelError:
        return ModelError(f"{projection} is not valid", cause, remedy, projection.origin)

    for side, neurons, size in (("pre", block.pre, pre), ("post", block.post, post)):
        if neurons.min() < 0 or neurons.max() >= size:
            stray = neurons[(neurons < 0) | (neurons >= size)][0]
            raise invalid(f"It lists the {side}synaptic neuron {stray}.", f"Use 0 to {size - 1}.")
    weight, delay = varying(block.weight), varying(block.delay)
    ends = np.array([(values.min(), values.max()) for values in (weight, delay)], float)
    for name, values, own in (("weight", weight, ends[0]), ("delay", delay, ends[1])):
        if not np.isfinite(own).all():
            raise invalid(f"A {name} is {values[~np.isfinite(values)][0]}.", "Give finite numbers.")
    if (ends[0] * sign < 0).any():
        wanted = "positive" if sign > 0 else "negative"
        raise invalid(
            f"It has the weight {weight[weight * sign < 0][0]:g} "
            f"on the {projection.receptor} receptor.",
            f"Give {wanted} weights, and put the others in a projection onto the other receptor.",
        )
    if ends[1, 0] < 0:
        raise invalid(f"A delay is {delay.min():g} ms.", "Give delays of at least one step.")


def _findings(pathway: Pathway, moves: _Moves, dt: float, target: Target) -> tuple[Finding, ...]:
    ledger = Ledger(pathway, "discretize")
    if moves.short:
        shortest = moves.shortest * dt
        message = (
            f"{moves.short} delays are below one step of {dt:g} ms, the least that a spike takes; "
            f"the smallest is {shortest:g} ms."
        )
        remedy = f"Use delays of {dt:g} ms or more"
        remedy += f", or a step of {shortest:g} ms or less." if shortest else "."
        ledger.record("delay-range", message, moves.short, shortest, remedy, "loss")
    if moves.long:
        reach, longest = target.longest_delay, round(moves.longest)
        message = (
            f"{moves.long} delays exceed {reach} steps, the longest that a synapse holds; "
            f"the largest is {longest}."
        )
        others = [name for name in target_names() if load_target(name).longest_delay >= longest]
        remedy = f"Use a step of {np.ceil(10 * longest / reach) / 10 * dt:g} ms or more"
        remedy += f", or the target {others[-1]}." if others else "."
        ledger.record("delay-range", message, moves.long, longest, remedy, "loss")
    if moves.rounded:
        size, count = moves.furthest * dt, f"{moves.rounded} of {pathway.stats.count}"
        message = f"{count} delays round to a whole step, by up to {size:.3g} ms."
        remedy = "Use a step that divides them."
        ledger.record("delay-rounding", message, moves.rounded, size, remedy, "note")
    return tuple(ledger)
