"""Chip cells for Nengo's neurons, and the rate curves that they really have.

Nengo's LIF cannot fall below its reset, so it answers at once however far it was inhibited. A
chip's cell has no such floor, and wakes about a membrane time constant late. So the membrane is
made short, and the refractory period is halved: the curve then has nearly the same shape, and the
same intercept and highest rate. A model that uses its neurons one by one gets `literal` cells.
"""

from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar

import nengo
import numpy as np

from neurochip.model.cells import CurrExp
from neurochip.model.parts import Population
from neurochip.support.arrays import Array, Values
from neurochip.support.jit import jit

# The membrane time constant in ms for cells whose highest rate is at least so many Hz.
_MEMBRANES = ((170.0, 5.0), (85.0, 10.0), (0.0, 20.0))
# A population answers later than Nengo's by this share of its membrane time constant, less so many
# ms and half a step. It is a fit to the phase of a decoded sine, for membranes of 2 to 20 ms.
_LATENESS, _LEAD = 0.133, 0.95
# An ensemble of which less than this share fires at rest holds values back, and must wake in time.
# So its membrane is shorter by a factor, and its synapses get so many ms more against the noise.
_MOSTLY_SILENT, _QUICKER, _SMOOTHING = 1 / 3, 0.5, 1.5
# A cell reaches its highest rate in no less than this share of the radius.
_NARROWEST = 0.05
# Literal cells have Nengo's mean rate at this share of their highest, which is so many Hz at least.
_MATCHED_SHARE, _LEAST_HIGHEST = 0.55, 100.0
LEAKY = (nengo.LIF, nengo.LIFRate)
LINEAR = (nengo.RectifiedLinear, nengo.SpikingRectifiedLinear)


@dataclass(eq=False)
class EnsembleCells:
    """One population. A cell fires when its J = bias + gain * current, filtered, reaches 1.

    A current of 1 is `unit` nA. `busy` is a brisk count of spikes for each step, `lag` is how many
    steps late the population answers, and `patterns` has columns of rates that occur together.
    `filters` lists the synapses of projections that the wiring does not make, and `tau_syn` is for
    the wiring to choose, unless it is given. `reach` bounds the current, where that is known.
    """

    label: str
    gain: Array
    bias: Array
    tau_m: Values
    busy: Values
    refractory: Values = 0.0
    voltage: Values = 0.0
    lag: float = 0.0
    # The steps that paths into it get against noise. They have been taken off `lag`.
    smoothing: float = 0.0
    # The steps by which what they carry is late already, for their receivers to make up.
    behind: int = 0
    unit: float = 16.0
    patterns: Array | None = None
    filters: list[Any] = field(default_factory=list)
    tau_syn: tuple[float, float] | None = None
    reach: float | None = None
    dt: float = 1.0
    one_capacitance: bool = False
    # Its current adds up what arrives, and its own spikes empty it. So `tau_syn` is no synapse.
    summing: bool = False
    literal: bool = False
    reset: Values = 0.0
    # In ms. They lead their input by this much less at the frequencies at which a delay matters.
    faded: float = 0.15
    # So many cells hear the input of each neuron.
    copies: ClassVar[int] = 1

    @property
    def shares(self) -> Array:
        """The part of each cell's gain that its weights carry, where `cm` cannot."""
        steepness = self.gain / self.tau_m
        return steepness / np.median(steepness) if self.one_capacitance else np.ones(self.size)

    @property
    def saturation(self) -> Array:
        """A current that makes a cell fire at once, or with the other sign silences it."""
        return (np.abs(self.bias) - 1 / np.expm1(-self.dt / self.tau_m)) / self.gain

    @property
    def saturates(self) -> bool:
        """Whether a current beyond the `saturation` changes nothing."""
        return True

    @property
    def size(self) -> int:
        return self.gain.size

    @property
    def threshold(self) -> float:
        return min(self.unit, 4.0)

    def held(self, pre: "EnsembleCells | None") -> float:
        """The most net charge that `pre`, or else the host, can bring in each of many steps."""
        return self.reach or np.inf

    def sent(self, values: Any) -> Any:
        """From what a spike of each neuron adds to some values, to that of each cell."""
        return values

    def expect(self, receptor: int, neurons: Array, charges: Array) -> None:
        """Told of each projection's synapses, for cells that size their own registers."""

    def weight(self, charge: Values, receptor: int = 0) -> Values:
        """In nA, for a spike whose current adds up to `charge` over all steps."""
        assert self.tau_syn
        return charge * (self.unit * self.dt / self.tau_syn[receptor])

    def population(self, recorded: bool) -> Population:
        assert self.tau_syn
        resistance = self.gain / self.shares * self.threshold / self.unit
        cell = CurrExp(
            cm=self.tau_m / resistance,
            tau_m=_one_if_alike(self.tau_m),
            v_rest=0.0,
            v_reset=_one_if_alike(self.reset) * self.threshold,
            v_thresh=self.threshold,
            tau_refrac=_one_if_alike(self.refractory),
            i_offset=self.bias * self.threshold / resistance,
            tau_syn_E=self.tau_syn[0],
            tau_syn_I=self.tau_syn[1],
        )
        initial = {"v": self.voltage * self.threshold}
        return Population(
            self.label, self.size, cell, initial=initial, record=["spikes"] * recorded, origin=""
        )


def _one_if_alike(values: Values) -> Values:
    return np.ravel(values)[0] if np.ptp(values) == 0 else values


@dataclass(frozen=True, eq=False)
class Tuning:
    """The chip's cells for one ensemble. Times are in ms. `sign` is that of Nengo's gain.

    Their synapses get `smoothing` beyond those written, and they answer `lag` steps late.
    """

    gain: Array
    bias: Array
    sign: Array
    tau_m: Array
    refractory: float
    amplitude: float
    dt: float
    reset: float = 0.0
    smoothing: float = 0.0
    lag: float = 0.0

    def rates(self, current: Array, noise: float) -> Array:
        """In Hz, where the current has the deviation `noise`.

        An interval is a whole number of steps, which makes the curve a staircase. Noise wears the
        stairs down toward the smooth curve whose intervals are half a step longer.
        """
        membrane = self.tau_m / self.dt
        cells = self.gain * self.sign, self.bias, membrane, membrane * self.gain * noise
        numbers = 1 - self.reset, self.refractory / self.dt, 1000 / self.dt
        rates = np.array(current, float, order="C")
        _into_rates(rates.reshape(-1, self.gain.size), np.array(cells, float), *map(float, numbers))
        return rates


@partial(jit, error_model="numpy")
def _into_rates(currents: Array, cells: Array, span: float, dead: float, per_second: float) -> None:
    gain, bias, membrane, spread = cells[0], cells[1], cells[2], cells[3]
    firing, excess = np.empty(gain.size + 1, np.uint32), np.empty(gain.size)
    for row in currents:
        # Those that fire are listed first, since a branch on that is hard to predict.
        count = 0
        for k in range(row.size):
            excess[k], row[k], firing[count] = gain[k] * row[k] + bias[k] - 1, 0, k
            count += excess[k] > 0
        for k in firing[:count]:
            steps = membrane[k] * np.log1p(span / excess[k])
            jitter = spread[k] / (excess[k] * (excess[k] + 1))
            sharp, smooth = np.exp(-min(2 * np.pi**2 * jitter**2, 30)), max(steps + 0.5, 1)
            row[k] = (sharp / (dead + np.ceil(steps)) + (1 - sharp) / (dead + smooth)) * per_second


def base_of(kind: Any) -> tuple[Any, float]:
    """The neuron type that has the rate curve, and the amplitude of a spike."""
    if type(kind) is nengo.RegularSpiking:
        return kind.base_type, kind.amplitude * getattr(kind.base_type, "amplitude", 1.0)
    return kind, getattr(kind, "amplitude", 1.0)


def quick_tuning(ensemble: Any, built: Any, dt: float, refractory: bool) -> Tuning:
    """For an ensemble that is only decoded, through weights that are solved on these curves."""
    kind, amplitude = base_of(ensemble.neuron_type)
    highest = np.nan_to_num(np.asarray(built.max_rates, float))
    # Explicit gains may leave a cell silent at the radius. Its curve is then matched at 100 Hz.
    matched = np.minimum(np.where(highest >= 5, highest, 100.0), 600 / dt)
    written, excess, dead, tau_m = matched, built.bias, 0.0, 2 * _membrane(matched)
    silent = np.mean(built.bias > (type(kind) in LEAKY)) < _MOSTLY_SILENT
    if type(kind) in LEAKY:
        written_interval = np.maximum(1 / matched - kind.tau_ref, 1e-6)
        written, excess = 1 / np.expm1(written_interval / kind.tau_rc), built.bias - 1
        dead = refractory * dt * np.floor(kind.tau_ref * 1000 / dt / 2 + 0.25)
        tau_m = np.minimum(kind.tau_rc * 1000, _membrane(matched) * (_QUICKER if silent else 1))
    # Rounding an interval up to a step adds half of one.
    interval = np.maximum(1000 / matched - dead - dt / 2, dt / 2)
    real, gain = 1 / np.expm1(np.minimum(interval / tau_m, 10)), np.abs(built.gain)
    scale = real / np.maximum(written, gain * _NARROWEST)
    smoothing = _SMOOTHING if silent else 0.0
    return Tuning(
        np.where(gain > 0, gain * scale, 1.0),
        1 + excess * scale,
        np.sign(built.gain),
        tau_m,
        dead,
        amplitude,
        dt,
        smoothing=smoothing,
        lag=_lag(float(tau_m.mean()), dt) - smoothing / dt,
    )


def literal_tuning(ensemble: Any, built: Any, dt: float, refractory: bool, decoded: bool) -> Tuning:
    """Nengo's LIF as it is. Its reset makes up for the part of a step that each interval loses."""
    kind, amplitude = base_of(ensemble.neuron_type)
    tau_m, written = kind.tau_rc * 1000, kind.tau_ref * 1000
    dead = refractory * dt * np.floor(written / dt + 0.25)
    highest = max(float(np.median(np.nan_to_num(built.max_rates))), _LEAST_HIGHEST)
    rise = max(1000 / (_MATCHED_SHARE * highest) - written, 2 * dt)
    reset = np.expm1(-(dead + dt / 2 - written) / tau_m) / np.expm1(-rise / tau_m)
    gain = np.abs(built.gain)
    return Tuning(
        np.where(gain > 0, gain, 1.0),
        built.bias,
        np.sign(built.gain),
        np.full(gain.shape, tau_m),
        dead,
        amplitude,
        dt,
        reset=float(np.clip(reset, -1, 0.5)),
        # What is decoded would come late, since the voltage has no floor.
        lag=_lag(tau_m, dt) if decoded else 0.0,
    )


def _lag(tau_m: float, dt: float) -> float:
    return (_LATENESS * min(tau_m, _MEMBRANES[-1][1]) - _LEAD) / dt - 0.5


def _membrane(rates: Array) -> Array:
    return np.select([rates >= least for least, _ in _MEMBRANES], [tau for _, tau in _MEMBRANES])
