"""SpiNNaker's side of the stages `discretize` and `quantize`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from neurochip.chips.spinnaker import generated, rewiring, units
from neurochip.chips.spinnaker.arithmetic import RING_SLOT_MOST
from neurochip.chips.spinnaker.cell_code import node_of
from neurochip.chips.spinnaker.fabric.limits import limits_of, sources_per_core
from neurochip.chips.spinnaker.fixed_point import LARGEST, ONE, fix
from neurochip.chips.spinnaker.hazards import hazards, overlap_gains, step_hazards
from neurochip.chips.spinnaker.learning import (
    check_inputs,
    quantized_learning,
    stepped_learning,
)
from neurochip.chips.spinnaker.natives import synapse_kernels
from neurochip.chips.spinnaker.neurons import (
    DESIGNS,
    FixedPointDrive,
    design_of,
    quantized_group,
    registers_of,
    stepped_group,
    with_core_generators,
)
from neurochip.chips.spinnaker.poisson import POISSON, RateRegisters, poisson_group
from neurochip.chips.spinnaker.shifts import SHIFTS, choose_shift, hinted_shift
from neurochip.chips.spinnaker.units import Units
from neurochip.compiler.circuit import Circuit, Group, Pathway, Scales
from neurochip.compiler.generated import in_floats, settings
from neurochip.compiler.input_bounds import InputBounds
from neurochip.compiler.losses import Unsupported, unsupported
from neurochip.compiler.quantizer import VENDOR, Encoding, Quantizer, Setting, compensates
from neurochip.compiler.synapse_kernel import Kernel, Plastic
from neurochip.mapper.graph import Node
from neurochip.model.cells import LIF, CurrAlpha
from neurochip.model.defined_rules import WeightChange
from neurochip.model.equations import Equations, equations_of
from neurochip.model.parts import Population, Projection
from neurochip.support.arrays import Array, Values
from neurochip.support.errors import Refusal
from neurochip.support.findings import Finding


class SpinnakerQuantizer(Quantizer):
    relays_modulators = rewires_on_firmware = True
    stored_kinds = FixedPointDrive, RateRegisters
    modulator_unit = 2.0**-11
    projection_settings = {VENDOR: Setting(0, 1)}
    widths = generated.WIDTHS

    def population_settings(self, population: Population) -> Mapping[str, Setting]:
        if _generated(population):
            return {**settings(population), **self.projection_settings}
        bits = units.MOST_BITS if isinstance(population.cell, LIF) else 0
        shifts = dict.fromkeys(_shift_names(population), Setting(SHIFTS[0] - bits, SHIFTS[-1]))
        own = dict.fromkeys(units.NAMES if bits else (), Setting(0, bits))
        return {**shifts, **own, **self.projection_settings}

    def stepped(self, population: Population, dt: float) -> Group:
        if cell := _generated(population):
            if cell.spikes:
                raise generated.one_spike_only(population, self.target.name)
            return in_floats(population, dt)
        if not design_of(population.cell):
            raise unsupported(population, self.target.name)
        return with_core_generators(stepped_group(population, dt), self.target.limits["neurons"])

    def step_hazards(
        self, group: Group, circuits: Sequence[Circuit], scales: Mapping[str, int]
    ) -> tuple[Finding, ...]:
        return step_hazards(group, circuits, bool(scales.get(VENDOR)))

    def poisson(
        self, population: Population, dt: float, seed: list[int], longest_delay: int, nearest: bool
    ) -> Group:
        most = min(sources_per_core(longest_delay), self.target.limits["sources"])
        per_core = min(population.hints.neurons_per_core or most, most)
        return poisson_group(population, dt, seed, per_core, nearest)

    def choose(self, bounds: InputBounds, fixed: Scales, held: Mapping[str, int]) -> dict[str, int]:
        if _generated(bounds.population):
            return generated.choose(bounds, fixed[bounds.population.label], held)
        own, names = dict(fixed[bounds.population.label]), _shift_names(bounds.population)
        vendor, kind = bool(own.get(VENDOR)), type(bounds.population.cell)
        for receptor, name in enumerate(names):
            hint = None if vendor or name in own else hinted_shift(bounds, receptor)
            if hint is not None:
                own[name] = min(hint, SHIFTS[-1])
        if compensates(own) and issubclass(kind, LIF):
            given = [own[name] for name in names if name in own]
            own |= units.choose_units(bounds, given, own, Units.of(held) if held else None).scales
        if compensates(own) and kind is CurrAlpha and not held:
            own = overlap_gains(bounds) | own
        bits = Units.of(own).of_weights(kind)
        versions = [registers_of(version, bounds, own) for version in bounds.versions]
        check_inputs(bounds, [*versions[-1].worth.values()])
        for receptor, (name, short) in enumerate(zip(names, versions[0].worth, strict=True)):
            worth = reduce(np.minimum, (registers.worth[short] for registers in versions))
            if name in own:
                continue
            if vendor:
                # Its statistics are slow to import, and seldom needed.
                from neurochip.chips.spinnaker.vendor_shifts import vendor_shift

                own[name] = vendor_shift(bounds, receptor, versions[0].worth[short])
                continue
            kept = held[name] + bits if held.get(name, 99) + bits in SHIFTS else None
            own[name] = choose_shift(bounds, receptor, worth, kept, compensates(own)) - bits
        return own

    def quantized(
        self, population: Population, bounds: InputBounds, scales: Mapping[str, int]
    ) -> Group:
        if _generated(population):
            return generated.quantized(population, bounds, scales)
        bits = Units.of(scales).of_weights(type(population.cell))
        given = {name: scales[name] for name in _shift_names(population)}
        for name, shift in given.items():
            if shift + bits not in SHIFTS:
                cause = f"Its scale {name} is {shift}, and its weights have {bits} more bits."
                remedy = f"Give a whole number from {SHIFTS[0] - bits} to {SHIFTS[-1] - bits}."
                raise population.invalid(cause, remedy)
        registers = registers_of(population, bounds, scales)
        group = quantized_group(population, bounds, registers, [x + bits for x in given.values()])
        most, vendor = self.target.limits["neurons"], bool(scales.get(VENDOR))
        group = with_core_generators(group, most, vendor=vendor)
        return replace(group, findings=(*group.findings, *hazards(group, bounds, scales)))

    def encoding(self, pathway: Pathway, unit: Values, fixed: Mapping[str, int]) -> Encoding:
        if pathway.modulates or isinstance(pathway.projection.dynamics, WeightChange):
            # Doses and changes are signed, and so have one bit less.
            return Encoding(step=1, levels=RING_SLOT_MOST >> 1)
        return Encoding(step=1, levels=RING_SLOT_MOST, wraps=bool(fixed.get(VENDOR)))

    def check_learning_onto(self, projection: Projection, post: Population) -> None:
        if _generated(post):
            raise generated.no_learning(projection, post, self.target.name)
        if (design := design_of(post.cell)) and not design.splits:
            cause = f"sPyNNaker's only binary for the cells of {post.label!r} has static synapses."
            remedy = "Make the projection static, or use other cells or the target generic."
            headline = f"{projection} does not fit {self.target.name}"
            raise Unsupported(headline, cause, remedy, projection.origin)

    def rewired_run(self, group: Group, incoming: Sequence[Pathway], longest_delay: int) -> int:
        return rewiring.rewired_run(limits_of(self.target), group, incoming, longest_delay)

    def senders_run(self, group: Group, run: int | None, longest_delay: int) -> int:
        return rewiring.senders_run(limits_of(self.target), group, run, longest_delay)

    def stepped_dynamics(self, pathway: Pathway, dt: float) -> Plastic:
        return stepped_learning(pathway, dt, self.target.name)

    def quantized_dynamics(self, pathway: Pathway, unit: Array, dt: float) -> Plastic:
        return quantized_learning(pathway, unit, dt)

    def current(self, amplitudes: Array, scales: Mapping[str, int]) -> Array:
        if generated.INJECTED_SCALE in scales:
            return amplitudes
        factor = Units.of(scales).factor("nA")
        return fix(np.clip(amplitudes * factor, -LARGEST, LARGEST)) / (ONE * factor)

    def kernels(self, model: object) -> Iterable[Kernel]:
        return POISSON, *synapse_kernels(model), *(design.rule for design in DESIGNS.values())

    def node(self, versions: list[Group], plain: Node) -> Node:
        if _generated(versions[0].population):
            return node_of(versions, plain)
        design = design_of(versions[0].population.cell)
        if design and not design.splits:
            if plain.synapse_cores:
                headline = f"{plain} cannot have synapse cores"
                cause = "sPyNNaker's only binary for its cells processes their synapses too."
                raise Refusal(headline, cause, "Leave synapse_cores out.", plain.origin)
            plain = replace(plain, synapse_cores=0, wished_synapse_cores=None)
        return replace(plain, extra_bytes=design.extra_bytes) if design else plain


def _generated(population: Population) -> Equations | None:
    """The equations of cells that have no released binary."""
    return None if design_of(population.cell) else equations_of(population.cell)


def _shift_names(population: Population) -> list[str]:
    return [f"{receptor.name}_shift" for receptor in population.cell.receptors]
