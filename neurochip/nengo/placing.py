"""Ensembles as populations, and their decoders, solved on the chip's own rate curves."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import nengo
import numpy as np
from nengo.builder.connection import get_eval_points, get_targets
from nengo.builder.ensemble import get_activities
from nengo.connection import LearningRule
from nengo.ensemble import Neurons
from nengo.exceptions import BuildError

from neurochip.model.target import Target
from neurochip.nengo.cells import (
    LEAKY,
    LINEAR,
    EnsembleCells,
    Tuning,
    base_of,
    literal_tuning,
    quick_tuning,
)
from neurochip.nengo.defined import OwnRates, defined_cells, why_not
from neurochip.nengo.literal import find_literal, owner_of
from neurochip.nengo.neuron_types import Definition, definition_of
from neurochip.nengo.rectifiers import RectifiedRates, rectifiers
from neurochip.support.arrays import Array
from neurochip.support.errors import Refusal, Refusals

# So many like ensembles in one subnetwork share a population, as those of an array do.
_LEAST_SHARING = 5
_PATTERNS, _NAMED = 8, 10
# The deviation of a cell's current, in radii, for one sender and a synapse of one step.
_NOISE = 1.0
# A loop is also solved out to so many radii, at one point for so many inside.
_FURTHEST, _FEW = 1.4, 20
_UNKNOWN = "for which neurochip has no equations"


@dataclass(frozen=True, eq=False)
class Placed:
    """An ensemble on the chip. `encoders` give each neuron's current for each value."""

    cells: EnsembleCells
    neurons: slice
    encoders: Array
    tuning: Tuning
    noise: float
    points: Array
    # False if it is refused, and only stands in so that the other reasons can be found.
    fits: bool = True

    def rates(self, points: Array) -> Array:
        """As Nengo's solvers take them: in Hz, times the amplitude."""
        rates = self.tuning.rates(points @ (self.encoders.T * self.tuning.sign), self.noise)
        return rates if self.tuning.amplitude == 1 else rates * self.tuning.amplitude

    @cached_property
    def usual_rates(self) -> Array:
        return self.rates(self.points[:64])

    def forget_rates(self) -> None:
        """Once its decoders are solved. They take more memory than its synapses."""
        vars(self).pop("usual_rates", None)

    def slopes(self) -> Array:
        """For each neuron, how its spikes in a step rise with each value, on the whole."""
        points = self.points[: 100 * self.points.shape[1]]
        fit = np.linalg.lstsq(np.c_[points, np.ones(len(points))], self.rates(points))[0]
        return fit[:-1].T / self.spike

    def identity(self) -> Array:
        """What each neuron's spike adds to the value itself."""
        return nengo.solvers.LstsqL2()(self.rates(self.points), self.points)[0].T * self.spike

    @property
    def spike(self) -> float:
        """A neuron's output in a step in which it fires."""
        return self.tuning.amplitude * 1000 / self.tuning.dt


def name_of(item: Any, network: Any = None) -> str:
    """In its `network`, an object without a label is known by the order in which it was made."""
    if isinstance(item, nengo.Connection) and not item.label:
        ends = (name_of(x, network) for x in (item.pre_obj, item.post_obj))
        return "the connection from {} to {}".format(*ends)
    if isinstance(item, Neurons):
        return f"the neurons of {name_of(item.ensemble, network)}"
    if isinstance(item, LearningRule):
        return f"{type(item.learning_rule_type).__name__} on {name_of(item.connection, network)}"
    kind = type(item).__name__.lower()
    if getattr(item, "label", None):
        return f"{kind} {item.label!r}"
    alike = getattr(network, f"all_{kind}s", [])
    return f"{kind} number {alike.index(item) + 1}" if item in alike else f"an unlabelled {kind}"


def is_spiking(item: Any) -> bool:
    return isinstance(item, nengo.Ensemble) and not isinstance(item.neuron_type, nengo.Direct)


def _way_to_run(kind: Any, target: Target, dt: float) -> tuple[Definition | None, str]:
    """The equations of a neuron type, or None for the chip's own cells; and why it is refused."""
    if type(base_of(kind)[0]) in LEAKY + LINEAR:
        return None, ""
    name = type(kind).__name__
    name += f" of {type(kind.base_type).__name__}" if hasattr(kind, "base_type") else ""
    if not (definition := definition_of(kind, dt)):
        return None, f"{name}, {_UNKNOWN}"
    reason = why_not(definition, target)
    return (None, f"{name}, and {reason}") if reason else (definition, "")


def place(
    network: Any, model: Any, target: Target, refractory: bool, refusals: Refusals
) -> dict[Any, Placed]:
    """Every ensemble that goes on the chip, which `model` has built."""
    dt, apart, literal = model.dt * 1000, set(), find_literal(network)
    synapses, quickest = defaultdict(set), _quickest(network)
    fed = {connection.post_obj for connection in network.all_connections}
    decoded = {x.pre_obj for x in network.all_connections} | {x.obj for x in network.all_probes}
    for connection in network.all_connections:
        pre, post = owner_of(connection.pre_obj), owner_of(connection.post_obj)
        if connection.learning_rule_type is not None:
            apart |= {pre, post}
        synapses[post].add(connection.synapse)

    kinds = {id(x.neuron_type): x.neuron_type for x in network.all_ensembles if is_spiking(x)}
    ways = {key: _way_to_run(kind, target, model.dt) for key, kind in kinds.items()}

    def way_of(ensemble: Any) -> tuple[Definition | None, str]:
        return ways[id(ensemble.neuron_type)]

    def is_linear(ensemble: Any) -> bool:
        return ensemble in literal and type(base_of(ensemble.neuron_type)[0]) in LINEAR

    def tuning_of(ensemble: Any) -> Tuning:
        built, (definition, refused) = model.params[ensemble], way_of(ensemble)
        if refused:
            unfit[refused].append(ensemble)
            one = np.ones(ensemble.n_neurons)
            return Tuning(one, 2 * one, one, 20 * one, 0.0, 1.0, dt)
        gain, kind = np.where(built.gain == 0, 1.0, np.abs(built.gain)), ensemble.neuron_type
        as_written = gain, built.bias, np.sign(built.gain), np.zeros(0), 0.0
        if definition:
            return OwnRates(*as_written, definition.amplitude, dt, kind=kind)
        if is_linear(ensemble):
            return RectifiedRates(*as_written, base_of(kind)[1], dt)
        if ensemble in literal:
            return literal_tuning(ensemble, built, dt, refractory, ensemble in decoded)
        return quick_tuning(ensemble, built, dt, refractory)

    def kind_of(ensemble: Any) -> Any:
        way = repr(way_of(ensemble))
        return frozenset(synapses[ensemble]), ensemble in literal, is_linear(ensemble), way

    placed, unfit = {}, defaultdict[str, list[Any]](list)
    for label, members in _groups(network, "", kind_of, apart):
        tunings, sizes = [*map(tuning_of, members)], [member.n_neurons for member in members]
        voltage = np.concatenate([_voltage(x, model, x in literal) for x in members])
        definition, refused = way_of(members[0])
        if definition:
            state = _state(members, model) | {"voltage": voltage}
            cells: EnsembleCells = defined_cells(label, definition, tunings, state)
        else:
            cells = _cells(label, tunings, voltage, any(x.neurons in fed for x in members))
        cells.literal = members[0] in literal
        for member, tuning, stop in zip(members, tunings, np.cumsum(sizes), strict=True):
            encoders = model.params[member].encoders * tuning.sign[:, None] / member.radius
            steps = 1 + quickest.get(member, np.inf) / model.dt
            noise = _NOISE * np.sqrt(member.dimensions / member.n_neurons) / np.sqrt(steps)
            neurons = slice(int(stop) - member.n_neurons, int(stop))
            points = model.params[member].eval_points
            placed[member] = Placed(cells, neurons, encoders, tuning, noise, points, not refused)
        if len(members) == 1 and not definition:
            cells.patterns = np.tile(_patterns(placed[members[0]]), (cells.copies, 1))
    for reason, ensembles in unfit.items():
        refusals.add(_refusal(reason, ensembles, network))
    return placed


def _refusal(reason: str, ensembles: list[Any], network: Any) -> Refusal:
    names = ", ".join(name_of(ensemble, network) for ensemble in ensembles[:_NAMED])
    names += f" and {len(ensembles) - _NAMED} more" * (len(ensembles) > _NAMED)
    verb, whose = ("do", "Their") if ensembles[1:] else ("does", "Its")
    remedy = "Use LIF, LIFRate or rectified linear neurons, or Direct to keep it on the host."
    remedy += " The target generic runs them as they are." * (_UNKNOWN not in reason)
    return Refusal(f"{names} {verb} not fit a chip", f"{whose} neurons are {reason}.", remedy)


def _cells(label: str, tunings: list[Tuning], voltage: Array, fed: bool) -> EnsembleCells:
    sizes, dt = [x.gain.size for x in tunings], tunings[0].dt
    gain, bias = (np.concatenate([getattr(x, name) for x in tunings]) for name in ("gain", "bias"))
    if isinstance(tunings[0], RectifiedRates):
        return rectifiers(label, gain, bias, voltage, dt, fed)
    return EnsembleCells(
        label,
        gain,
        bias,
        tau_m=np.concatenate([x.tau_m for x in tunings]),
        busy=np.concatenate([x.rates(x.sign, 1.0) for x in tunings]) * dt / 2000,
        refractory=np.repeat([x.refractory for x in tunings], sizes),
        reset=np.repeat([x.reset for x in tunings], sizes),
        voltage=voltage,
        lag=float(np.mean([x.lag for x in tunings])),
        smoothing=float(np.mean([x.smoothing for x in tunings])) / dt,
        dt=dt,
    )


def _quickest(network: Any) -> dict[Any, float]:
    """For each object that spikes reach, the least summed time constant on their way, in s."""
    quickest: dict[Any, float] = {}
    changed = True
    while changed:
        changed = False
        for connection in network.all_connections:
            pre, post = owner_of(connection.pre_obj), owner_of(connection.post_obj)
            tau = 0.0 if is_spiking(pre) else quickest.get(pre, np.inf)
            tau += getattr(connection.synapse, "tau", 0.0)
            if tau < quickest.get(post, np.inf):
                quickest[post], changed = tau, True
    return quickest


def _groups(network: Any, path: str, kind_of: Any, apart: set[Any]) -> list[tuple[str, list[Any]]]:
    def likeness(ensemble: Any) -> Any:
        shape = ensemble.n_neurons, ensemble.dimensions, kind_of(ensemble)
        return ensemble if ensemble in apart or not path else shape

    ensembles = list(filter(is_spiking, network.ensembles))
    counts = Counter(map(likeness, ensembles))
    least = 2 if isinstance(network, nengo.networks.EnsembleArray) else _LEAST_SHARING
    groups = defaultdict(list)
    for ensemble in ensembles:
        key = likeness(ensemble)
        groups[key if counts[key] >= least else ensemble].append(ensemble)
    found = [
        (path[:-1] if len(members) > 1 else path + (members[0].label or "ensemble"), members)
        for members in groups.values()
    ]
    for inner in network.networks:
        found += _groups(inner, f"{path}{inner.label or type(inner).__name__}/", kind_of, apart)
    return found


def _voltage(ensemble: Any, model: Any, literal: bool) -> Array:
    signal = model.sig[ensemble.neurons].get("voltage")
    if signal is None and literal:
        # Rate neurons have no state, so ensembles that are alike must give the same.
        return (0.5 + np.arange(ensemble.n_neurons) * (np.sqrt(5) - 1) / 2) % 1
    if signal is None:
        return np.random.default_rng(model.seeds[ensemble]).random(ensemble.n_neurons)
    return np.asarray(signal.initial_value, float)


def _state(ensembles: list[Any], model: Any) -> dict[str, Array]:
    """The first values of what their neuron type keeps."""
    signals = [model.sig[ensemble.neurons] for ensemble in ensembles]
    names = sorted(signals[0].keys() - {"in", "out", "bias"})
    return {name: np.concatenate([x[name].initial_value for x in signals]) for name in names}


def _patterns(placed: Placed) -> Array:
    """The main ways in which the rates vary together, for rounding that keeps their sums."""
    _, sizes, shapes = np.linalg.svd(placed.usual_rates, full_matrices=False)
    patterns = (shapes.T * sizes)[:, :_PATTERNS]
    return patterns * (10 / (np.abs(patterns).max() or 1))


def solve(connection: Any, placed: Placed, model: Any, rng: Any, onto: Any = None) -> Any:
    """Decoders with a column for each neuron, their evaluation points, and the solver's report.

    `onto` is a matrix that the targets pass first, for a solver that solves for whole weights.
    """
    if isinstance(connection.solver, nengo.solvers.NoSolver):
        points, size = None, connection.pre_obj.n_neurons
        rates, targets = np.zeros((1, size)), np.zeros((1, connection.size_mid))
    else:
        points = get_eval_points(model, connection, rng)
        rates, targets = placed.rates(points), get_targets(connection, points)
        if not rates.any():
            raise BuildError(
                f"The 'activities' matrix is all zero for {name_of(connection.pre_obj)}: no neuron "
                "fires at any evaluation point. Move its intercepts or its evaluation points."
            )
    targets = targets if onto is None else targets @ onto.T
    loop = connection.pre_obj is connection.post_obj
    stairs = not isinstance(placed.tuning, OwnRates)
    if loop and stairs and points is not None and points.shape[1] == 1:
        outer, saturated = _beyond_the_radius(connection, model, points, targets, rng)
        rates, targets = np.r_[rates, placed.rates(outer)], np.r_[targets, saturated]
    decoders, report = connection.solver(rates, targets, rng=rng)
    return decoders.T, points, report


def _beyond_the_radius(
    connection: Any, model: Any, points: Array, targets: Array, rng: Any
) -> tuple[Array, Array]:
    """A few points outside, and what Nengo would decode there.

    Without them, the stairs of the chip's curves can give a loop a resting place outside. In more
    than one dimension such points did more harm than good: they make a few decoders large.
    """
    ensemble, outer = connection.pre_obj, _FURTHEST * points
    outer = outer[np.linalg.norm(outer, axis=1) > ensemble.radius][: len(points) // _FEW]
    rates = get_activities(model.params[ensemble], ensemble, np.r_[points, outer])
    decoders = connection.solver(rates[: len(points)], targets, rng=rng)[0]
    return outer, rates[len(points) :] @ decoders
