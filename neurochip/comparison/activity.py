"""What is measured on each rung, and the floor below which no change counts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from neurochip.analysis.spikes import Trains
from neurochip.comparison.learning import Learned
from neurochip.comparison.values import DRIFT, Outputs, rms
from neurochip.model.arrays import Array
from neurochip.model.recording import Recording

BIN_WIDTH, CORRELATED_NEURONS = 10.0, 200
# With fewer spikes, a population is judged by its voltage instead of its trains' statistics.
ENOUGH_SPIKES = 200
_ENOUGH_VALUES = 10


@dataclass(frozen=True, eq=False)
class Activity:
    """`variation` and `correlations` hold only the values that are defined."""

    counts: Array
    seconds: float
    # Spikes so near a segment's end that a slight delay would push them out of it.
    late: int
    variation: Array
    correlations: Array
    voltages: Array

    @classmethod
    def of(cls, recording: Recording, population: str, phase: float = 0.0) -> "Activity":
        trains = Trains.of(recording, population)
        variation = trains.isi_variation()
        segment = trains.ends.searchsorted(trains.steps, "right")
        margin = np.maximum(0.02 * np.diff(trains.ends, prepend=0), 2)
        return cls(
            trains.counts(),
            trains.seconds,
            int(np.sum(trains.ends[segment] - trains.steps <= margin[segment])),
            variation[~np.isnan(variation)],
            trains.correlations(BIN_WIDTH, CORRELATED_NEURONS, phase),
            voltages(recording, population),
        )

    @property
    def spikes(self) -> int:
        return int(self.counts.sum())

    @property
    def rates(self) -> Array:
        return self.counts / self.seconds

    def summary(self) -> dict[str, float | None]:
        return {
            "spikes": self.spikes,
            "rate": _mean(self.rates),
            "isi_cv": _mean(self.variation),
            "correlation": _mean(self.correlations),
            "v_mean": _mean(self.voltages),
            "v_sd": rms(self.voltages - self.voltages.mean(0)) if self.voltages.size else None,
        }


def voltages(recording: Recording, population: str) -> Array:
    """Samples by neurons, over all segments."""
    traces = [segment.traces.get(population, {}).get("v") for segment in recording.segments]
    values = [trace.values for trace in traces if trace]
    if not values:
        return np.empty((0, 0))
    joined = np.concatenate([each for each in values if each.shape[1] == values[-1].shape[1]])
    return joined[~np.isnan(joined).any(axis=1)]


def _mean(values: Array) -> float | None:
    return float(values.mean()) if values.size else None


@dataclass(frozen=True)
class Measure:
    """`floor` takes the activity above and below a rung, and is None where it is not judged.

    A measure with a `distance` is no statistic of one run, but how far two runs are apart.
    `redrawn` keeps it to runs that are, or are not, other draws of the model's synapses.
    """

    title: str
    unit: str
    floor: Callable[[Any, Any], float | None]
    floor_in_words: str
    distance: Callable[[Any, Any], float | None] | None = None
    of: type = Activity
    redrawn: bool | None = None


def _rate_floor(above: Activity, below: Activity) -> float:
    busier = max(above, below, key=lambda activity: activity.spikes)
    # At most half, so that a run which is nearly all end still shows a population falling silent.
    spikes = max(0.05 * above.spikes, 2, min(busier.late, busier.spikes / 2))
    return spikes / above.counts.size / above.seconds


def _neuron_floor(above: Activity, below: Activity) -> float:
    return max(0.1 * rms(above.counts), float(np.sqrt(above.counts.mean())), 1) / above.seconds


def _of_trains(name: str, least: float) -> Callable[[Activity, Activity], float | None]:
    def floor(above: Activity, below: Activity) -> float | None:
        enough = all(
            each.spikes >= ENOUGH_SPIKES and getattr(each, name).size >= _ENOUGH_VALUES
            for each in (above, below)
        )
        return max(least, 0.1 * abs(float(getattr(above, name).mean()))) if enough else None

    return floor


def _of_voltage(fraction: float) -> Callable[[Activity, Activity], float | None]:
    def floor(above: Activity, below: Activity) -> float | None:
        swing = above.summary()["v_sd"]
        if swing is None or above.spikes >= ENOUGH_SPIKES:
            return None
        return max(fraction * swing, 0.05)

    return floor


def _of_weights(fraction: float) -> Callable[[Learned, Learned], float]:
    return lambda above, below: max(fraction * above.movement, 0.01)


def _spread_floor(above: Learned, below: Learned) -> float:
    return max(0.1 * above.movement, 0.1 * float(above.final.std()), below.step / 2, 0.01)


def _apart(first: Array, second: Array) -> float | None:
    return rms(first - second) if first.shape == second.shape else None


def _of_swing(fraction: float) -> Callable[[Outputs, Outputs], float]:
    return lambda above, below: fraction * above.swing


_OF_RANGE = "% of w_max"

MEASURES = {
    "rate": Measure(
        "mean rate", "Hz", _rate_floor, "5 %, two spikes, or the spikes of the last 2 % of the run"
    ),
    "neuron_rates": Measure(
        "RMS change in the neurons' rates",
        "Hz",
        _neuron_floor,
        "10 %, one spike, or the square root of the mean count",
        lambda above, below: rms(above.rates - below.rates),
        redrawn=False,
    ),
    "ranked_rates": Measure(
        "RMS change in the ranked rates",
        "Hz",
        _neuron_floor,
        "the same; it takes that one's place against another draw of the model",
        lambda above, below: rms(np.sort(above.rates) - np.sort(below.rates)),
        redrawn=True,
    ),
    "isi_cv": Measure("ISI variation", "", _of_trains("variation", 0.05), "10 % or 0.05"),
    "correlation": Measure(
        "pair correlation", "", _of_trains("correlations", 0.02), "10 % or 0.02"
    ),
    "v_mean": Measure("mean voltage", "mV", _of_voltage(0.25), "25 % of its deviation, or 0.05 mV"),
    "v_sd": Measure("voltage deviation", "mV", _of_voltage(0.1), "10 % or 0.05 mV"),
    "y_course": Measure(
        "RMS difference in the outputs",
        "",
        _of_swing(0.05),
        f"5 % of the range of the outputs, beyond what a shift by {100 * DRIFT:g} % of the time "
        "since the last reset explains",
        Outputs.shifted_error,
        Outputs,
    ),
    "y_means": Measure(
        "RMS difference in the units' means",
        "",
        _of_swing(0.025),
        "2.5 % of that range",
        Outputs.mean_error,
        Outputs,
    ),
    "y_spreads": Measure(
        "RMS difference in the units' deviations",
        "",
        _of_swing(0.05),
        "5 % of that range",
        Outputs.spread_error,
        Outputs,
    ),
    "w_change": Measure(
        "mean weight change",
        _OF_RANGE,
        _of_weights(0.1),
        "10 % of the RMS weight change",
        of=Learned,
    ),
    "w_sd": Measure(
        "spread of the final weights",
        _OF_RANGE,
        _spread_floor,
        "10 % of it or of the RMS weight change, or half a weight step",
        of=Learned,
    ),
    "weights": Measure(
        "RMS difference in the learned weights",
        _OF_RANGE,
        _of_weights(0.25),
        "25 % of the RMS weight change",
        lambda above, below: _apart(above.change, below.change),
        Learned,
        redrawn=False,
    ),
    "w_course": Measure(
        "RMS difference in the mean weight's course",
        _OF_RANGE,
        _of_weights(0.1),
        "10 % of the RMS weight change",
        lambda above, below: _apart(above.course, below.course),
        Learned,
    ),
}
