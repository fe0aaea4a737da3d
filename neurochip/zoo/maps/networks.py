"""The competitions of the maps. A unit's input says how well its weights match a sample."""

import numpy as np
from scipy import sparse

import neurochip as nc
from neurochip.model.network import Network
from neurochip.model.parts import Population, Projection
from neurochip.support.arrays import Array
from neurochip.zoo.checks import require_counts, require_room
from neurochip.zoo.experiment import Trial
from neurochip.zoo.maps import torus
from neurochip.zoo.sessions import at_rest

LABEL = "map"
# The steps of one competition, and the last of them, in which spikes are counted.
STEPS, _COUNTED = 50, 10
# A match this many standard deviations above the map's mean gives the largest input.
_DEVIATIONS = 5.0
# The largest input and the largest output of the cortex.
_CORTEX_INPUT, _CEILING = 0.15, 0.25


def contrast(match: Array) -> Array:
    """From 0 to 1, by how far each match stands out from those of its row.

    The raw matches of neighbours differ by less than a spike's worth.
    """
    above = match - match.mean(axis=-1, keepdims=True)
    spread = _DEVIATIONS * match.std(axis=-1, keepdims=True)
    return np.clip(above / np.where(spread > 0, spread, 1), 0, 1)


def closeness(codes: Array, samples: Array) -> Array:
    """The inputs of each map's units for its sample. The logarithm sets the nearest ones apart."""
    squares = np.square(codes - samples[..., None, :]).sum(axis=-1)
    return contrast(-np.log(squares + 1e-12))


def _network(name: str, units: Population, lateral: Projection, drive: Array, seed: int) -> Network:
    sample = nc.StepCurrent("match", LABEL, [0.0], [drive.ravel()])
    timeline = [nc.Run(float(STEPS))]
    return Network([units], [lateral], [sample], dt=1.0, seed=seed, timeline=timeline, name=name)


def competing_units(
    units: int = 64, maps: int = 1, uninhibited: int = 0, pool: int = 2, seed: int = 0
) -> Network:
    """Maps side by side, in each of which one unit silences the rest. It is given one sample.

    After them come `uninhibited` more, in which nothing is silenced.
    """
    require_counts(units=(units, 2), maps=(maps, 1), uninhibited=(uninhibited, 0))
    count, rng = maps + uninhibited, np.random.default_rng(seed)
    require_room("dynamic-som", count * units**2, "units or maps")
    blocks = [1.5 * np.eye(units) - 1.5 * (k < maps) * (1 - np.eye(units)) for k in range(count)]
    weights = sparse.block_diag([*map(sparse.coo_array, blocks)], "coo")
    cell = nc.Rate(
        tau=20.0, output=nc.Clipped(), pool=pool, window=float(_COUNTED), input_range=(0, 1)
    )
    return _network(
        "dynamic-som",
        nc.Population(LABEL, count * units, cell),
        nc.Projection(LABEL, LABEL, nc.Listed(weights.col, weights.row, weights.data, 0.0)),
        closeness(rng.random((count, units, 2)), rng.random((count, 2))),
        seed,
    )


def lateral(side: int, peak: float, width: float) -> Array:
    """A kernel of Detorakis and Rougier, with their scaling for the size of the field."""
    along = torus.grid(side)[:side]
    line = torus.gaussian(along, along, width)
    return 0.1 * 960 / side**2 * peak * np.kron(line, line)


def excitation(side: int) -> Array:
    return lateral(side, 3.72, 0.1)


def living(side: int, lesion: torus.Shape | None) -> Array:
    return ~torus.within(lesion, torus.grid(side)) if lesion else np.ones(side * side, bool)


def cortical_field(
    side: int = 32,
    lesion: torus.Shape | None = None,
    connected: bool = True,
    pool: int = 1,
    seed: int = 0,
) -> Network:
    """A field in which a bump forms at the best match. It is given one touch of an ordered map."""
    require_counts(side=(side, 8))
    require_room("somatosensory", side**4, "side")
    cell = nc.Rate(
        tau=10.0,
        # A dead cell hears nothing, and so stays silent.
        gain=1.0 * living(side, lesion),
        output=nc.Clipped(0, _CEILING),
        pool=pool,
        window=float(_COUNTED),
        input_range=(0, _CORTEX_INPUT),
        # Far finer than the compiler would dare, since it cannot know that few cells are active.
        resolution=2.0**-15,
    )
    weights = nc.Matrix(connected * (excitation(side) - lateral(side, 2.40, 1.0)))
    match = torus.gaussian(np.random.default_rng(seed).random(2), torus.grid(side), 0.12)
    return _network(
        "somatosensory",
        nc.Population(LABEL, side * side, cell),
        nc.Projection(LABEL, LABEL, weights),
        _CORTEX_INPUT * contrast(match),
        seed,
    )


class Competition:
    """A network that is compiled once. Each sample meets a copy of it at rest."""

    def __init__(self, trial: Trial, network: Network) -> None:
        cell = network.population(LABEL).cell
        assert isinstance(cell, nc.Rate) and cell.input_range
        self._trial, self._most = trial, cell.input_range[1]
        self._rest = at_rest(trial, network)

    def __call__(self, inputs: Array) -> Array:
        """The outputs at the end, for inputs from 0 to 1."""
        session = self._rest.copy()
        session.set_current(LABEL, self._most * inputs.ravel())
        session.exchange(STEPS)
        self._trial.keep(session.findings)
        return session.read(LABEL).reshape(inputs.shape)
