"""SpiNNaker's side of the stages `discretize` and `quantize`."""

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce

import numpy as np

from neurochip.model.arrays import Array, Values
from neurochip.model.network import Population
from neurochip.targets.circuit import Group, Pathway, Scales
from neurochip.targets.demand import Demand
from neurochip.targets.family import VENDOR, Encoding, Setting
from neurochip.targets.graph import Node
from neurochip.targets.losses import lacking
from neurochip.targets.spinnaker.arithmetic import RING_SLOT_MOST
from neurochip.targets.spinnaker.costs import sources_per_core
from neurochip.targets.spinnaker.fixed import LARGEST, ONE, fix
from neurochip.targets.spinnaker.hazards import hazards
from neurochip.targets.spinnaker.learning import check_inputs, quantized_learning, stepped_learning
from neurochip.targets.spinnaker.neurons import (
    design_of,
    quantized_group,
    registers_of,
    stepped_group,
)
from neurochip.targets.spinnaker.poisson import poisson_group
from neurochip.targets.spinnaker.registers import SYNAPSES
from neurochip.targets.spinnaker.shifts import SHIFTS, choose_shift
from neurochip.targets.synapse_rule import Plastic
from neurochip.targets.target import Target


class Quantizer:
    samples_after_step = False
    relays_modulators = True
    modulator_unit = 2.0**-11

    def __init__(self, target: Target) -> None:
        self.target = target
        self.projection_settings: Mapping[str, Setting] = {VENDOR: Setting(0, 1)}

    def population_settings(self, population: Population) -> Mapping[str, Setting]:
        shifts = dict.fromkeys(_shift_names(population), Setting(SHIFTS[0], SHIFTS[-1]))
        return {**shifts, **self.projection_settings}

    def stepped(self, population: Population, dt: float) -> Group:
        if not design_of(population.cell):
            raise lacking(population, self.target.name)
        return stepped_group(population, dt)

    def poisson(
        self, population: Population, dt: float, seed: list[int], longest_delay: int
    ) -> Group:
        most = min(sources_per_core(longest_delay), self.target.limits["sources"])
        return poisson_group(
            population, dt, seed, min(population.hints.neurons_per_core or most, most)
        )

    def choose(self, demand: Demand, fixed: Scales, held: Mapping[str, int]) -> dict[str, int]:
        own = dict(fixed[demand.population.label])
        vendor = bool(own.get(VENDOR))
        versions = [registers_of(version, demand.dt, vendor) for version in demand.versions]
        check_inputs(demand, [versions[-1].worth[short] for short in SYNAPSES])
        names = zip(_shift_names(demand.population), SYNAPSES, strict=True)
        for receptor, (name, short) in enumerate(names):
            worth = reduce(np.minimum, (registers.worth[short] for registers in versions))
            if name in own:
                continue
            if vendor:
                # Its statistics are slow to import, and seldom needed.
                from neurochip.targets.spinnaker.estimate import vendor_shift

                own[name] = vendor_shift(demand, receptor, versions[0].worth[short])
            else:
                own[name] = choose_shift(demand, receptor, worth, held.get(name))
        return own

    def quantized(self, population: Population, demand: Demand, scales: Mapping[str, int]) -> Group:
        vendor = bool(scales.get(VENDOR))
        shifts = [scales[name] for name in _shift_names(population)]
        registers = registers_of(population, demand.dt, vendor)
        group = quantized_group(population, demand, registers, shifts)
        return replace(group, findings=(*group.findings, *hazards(group, demand, vendor)))

    def encoding(self, pathway: Pathway, unit: Values, fixed: Mapping[str, int]) -> Encoding:
        if pathway.modulates:
            # Dopamine is signed, so a dose has one bit less.
            return Encoding(step=1, levels=RING_SLOT_MOST >> 1)
        return Encoding(step=1, levels=RING_SLOT_MOST, wraps=bool(fixed.get(VENDOR)))

    def stepped_dynamics(self, pathway: Pathway, dt: float) -> Plastic:
        return stepped_learning(pathway, dt, self.target.name)

    def quantized_dynamics(self, pathway: Pathway, unit: Array, dt: float) -> Plastic:
        return quantized_learning(pathway, unit, dt)

    def current(self, amplitudes: Array) -> Array:
        return fix(np.clip(amplitudes, -LARGEST, LARGEST)) / ONE

    def node(self, versions: list[Group], plain: Node) -> Node:
        design = design_of(versions[0].population.cell)
        return replace(plain, extra_bytes=design.extra_bytes) if design else plain


def _shift_names(population: Population) -> list[str]:
    return [f"{receptor.name}_shift" for receptor in population.cell.receptors]
