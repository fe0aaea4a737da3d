"""What a chip family supplies to the stages `discretize` and `quantize`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from neurochip.compiler.circuit import Circuit, Group, Pathway, Scales
from neurochip.compiler.host_poisson import host_poisson
from neurochip.compiler.input_bounds import InputBounds
from neurochip.compiler.losses import Unsupported, offer, unsupported
from neurochip.compiler.rewiring import MOST_IN_A_RUN
from neurochip.compiler.stand_ins import reported, stand_in, with_written_names
from neurochip.compiler.synapse_kernel import Kernel, Plastic
from neurochip.dynamics.ranges import Widths
from neurochip.mapper.graph import Node
from neurochip.model.cells import Cell, CondAlpha, CondExp, CurrAlpha, CurrExp
from neurochip.model.definitions import definition
from neurochip.model.equations import equations_of
from neurochip.model.parts import Population, Projection
from neurochip.model.target import Target
from neurochip.support.arrays import Array, Values
from neurochip.support.findings import Finding

# The scale, 0 or 1, under which a part gets the integers that the vendor's tools would load.
VENDOR = "vendor"
# The scale, 0 or 1, under which the compiler makes up for the biases that it can foresee.
COMPENSATE = "compensate"
# For each receptor of a leaky cell, the scale that raises its weights, in millionths.
GAINS, MILLION = ("excitatory_gain", "inhibitory_gain"), 10**6

# For a kind of cell, what each approximation makes of it, the closest first.
_APPROXIMATED: dict[type, dict[str, Callable[[], Cell]]] = {
    CondExp: {"mean-voltage-currents": CurrExp},
    CondAlpha: {
        "generated-code": lambda: definition(CondAlpha()),
        "mean-voltage-currents": CurrAlpha,
    },
}


def compensates(settings: Mapping[str, int]) -> bool:
    return bool(settings.get(COMPENSATE, 1)) and not settings.get(VENDOR)


@dataclass(frozen=True)
class Encoding:
    """The weights of a projection: 0 to `levels` times `step`, in units of the cell's input."""

    step: float
    levels: int
    sum_shift: int = 0
    registers: Mapping[str, int] = field(default_factory=dict)
    # Whether a weight beyond the last level wraps round, rather than being clipped.
    wraps: bool = False
    # What would give finer steps, where the chip's description sets them.
    remedy: str = ""


@dataclass(frozen=True)
class Setting:
    """A scale that users may fix, and its range."""

    least: int
    most: int


class Quantizer(ABC):
    """A family's arithmetic. It must have cells; the rest has the defaults of a plain chip."""

    # True if the chip's probes read after a step rather than before it.
    samples_after_step = False
    projection_settings: Mapping[str, Setting] = {}
    # The weight that one unit of input to "reward" or "punishment" stands for. A group may
    # scale it by its own `modulator_unit`.
    modulator_unit = 1.0
    # True if the projections onto them have a rule of their own, from the `*_dynamics` methods.
    relays_modulators = False
    # Its own dataclasses that integer parts hold, such as a `Drive`. A file names their classes.
    stored_kinds: tuple[type, ...] = ()
    # The numbers that code is made for from equations. None if the cores cannot be programmed.
    widths: Widths | None = None
    # Whether that holds for synapses too.
    programs_synapses = False
    # The steps of a delay that a cell with a refractory period needs for itself.
    hold_latency = 0
    # Whether synapses rewire with the habits of SpiNNaker's firmware.
    rewires_on_firmware = False

    def __init__(self, target: Target) -> None:
        self.target = target

    @abstractmethod
    def stepped(self, population: Population, dt: float) -> Group:
        """Neurons that follow the chip's step order in float64, with weights in model units."""

    @abstractmethod
    def quantized(
        self, population: Population, bounds: InputBounds, scales: Mapping[str, int]
    ) -> Group:
        """Neurons in the chip's integers."""

    @abstractmethod
    def encoding(self, pathway: Pathway, unit: Values, fixed: Mapping[str, int]) -> Encoding:
        """How a projection is stored, given the model weight of one `unit` of input."""

    def population_settings(self, population: Population) -> Mapping[str, Setting]:
        """The scales of a population."""
        return {}

    def choose(self, bounds: InputBounds, fixed: Scales, held: Mapping[str, int]) -> dict[str, int]:
        """A population's scales: those `fixed` by the user, else those `held` if they will do."""
        return {}

    def step_hazards(
        self, group: Group, circuits: Sequence[Circuit], scales: Mapping[str, int]
    ) -> tuple[Finding, ...]:
        """What the chip's step order loses of a stepped group's input, whatever the numbers."""
        return ()

    def poisson(
        self, population: Population, dt: float, seed: list[int], longest_delay: int, nearest: bool
    ) -> Group:
        """The chip's Poisson generator, or the host's. Every rung uses it, and sees its spikes.

        With `nearest` it is loaded for the nearest rate that it has, and not as the vendor would.
        """
        return host_poisson(population, dt, seed)

    def demands_on(self, projection: Projection, groups: Mapping[str, Group]) -> Hashable:
        """What these integer groups ask of a projection, if they are built from stock cells."""
        return None

    def meeting(self, pathway: Pathway, demands: Any, dt: float) -> Pathway:
        """A stepped pathway that meets them. If it is a new one, it has only the new findings."""
        return pathway

    def check_learning_onto(self, projection: Projection, post: Population) -> None:
        """Refuse changing synapses, or their third factor, that these cells cannot have."""
        return

    def rewired_run(self, group: Group, incoming: Sequence[Pathway], longest_delay: int) -> int:
        """How many cells rewire together. The delay is the longest of their outgoing synapses."""
        return min(group.population.hints.neurons_per_core or MOST_IN_A_RUN, MOST_IN_A_RUN)

    def senders_run(self, group: Group, run: int | None, longest_delay: int) -> int:
        """The cells on each core of a source, if draws depend on that. They may have a `run`."""
        return group.population.size

    def stepped_dynamics(self, pathway: Pathway, dt: float) -> Plastic:
        """Changing synapses in the chip's order and in float64, with weights in model units."""
        raise unsupported(pathway.projection, self.target.name)

    def quantized_dynamics(self, pathway: Pathway, unit: Array, dt: float) -> Plastic:
        """The same in the chip's integers, for a pathway whose weights are quantized already."""
        raise unsupported(pathway.projection, self.target.name)

    def current(self, amplitudes: Array, scales: Mapping[str, int]) -> Array:
        """The amplitudes of a current source, in nA, as cells with these scales hold them.

        By default the host adds the currents up, and only the drive that results is rounded.
        """
        return amplitudes

    def kernels(self, model: object) -> Iterable[Kernel]:
        """The integer kernels that a cell or a projection's dynamics may have.

        A stored program names one of them, so a chip that lists none cannot be stored.
        """
        return ()

    def node(self, versions: list[Group], plain: Node) -> Node:
        """`plain`, with what else the chip's costs depend on."""
        return plain


def on_chip(family: Quantizer, population: Population, dt: float) -> Population:
    """Itself, unless it has equations and the chip's cores take no code."""
    if family.widths or not equations_of(population.cell):
        return population
    return stand_in(population, dt, family.target.name)


def stepped_cells(family: Quantizer, population: Population, dt: float) -> Group:
    """A refusal of conductances offers an approximation whose cells the target has."""
    if (native := on_chip(family, population, dt)) is not population:
        return reported(with_written_names(family.stepped(native, dt)))
    try:
        return family.stepped(population, dt)
    except Unsupported as refusal:
        for name, stand_in_cell in _APPROXIMATED.get(type(population.cell), {}).items():
            try:
                family.stepped(Population(population.label, 1, stand_in_cell()), dt)
            except Unsupported:
                continue
            remedy = offer(name)
            raise Unsupported(refusal.headline, refusal.cause, remedy, refusal.origin) from None
        raise


def weight_loss(wanted: Array, realised: Array, total: float) -> Array:
    """The share of `total` weight that is zeroed, or gained or lost on balance. Sums last axes."""
    zeroed = np.sum(wanted * (realised == 0), axis=-1)
    return np.maximum(zeroed, np.abs(np.sum(realised - wanted, axis=-1))) / (total or 1.0)


def sampled_loss(pathway: Pathway, step: Values) -> float:
    """About the `weight_loss` if the weights were multiples of `step` (one for each neuron)."""
    stats = pathway.stats
    if not stats.count:
        return 0.0
    step = np.broadcast_to(step, stats.summed.shape)[stats.sample_post]
    wanted = stats.sample_weight
    share = wanted.size / stats.count
    return float(weight_loss(wanted, np.rint(wanted / step) * step, stats.summed.sum() * share))
