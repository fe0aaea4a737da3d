"""Turns a connector into a list of synapses or into seeded rules.

PyNN's own code gives the synapses that its other backends give for the same seed, but costs
time for every pair of cells. It is used up to the limits below, each about a second of work.
"""

import os
from collections.abc import Callable, Iterator
from copy import copy, deepcopy
from functools import partial
from typing import Any

import numpy as np
from pyNN import connectors
from pyNN.random import RandomDistribution
from pyNN.recording import files

from neurochip.formats.connection_lists import read_connections
from neurochip.model.connectivity import BLOCK_SIZE
from neurochip.model.connectors import seeded as rules
from neurochip.pynn import values
from neurochip.pynn.sides import cell_ids
from neurochip.support.arrays import Array, indices
from neurochip.support.errors import ModelError

MOST_PAIRS = 25_000_000
MOST_SYNAPSES = 1_000_000
MOST_TOTAL = 20_000

RuleMaker = Callable[..., rules.Connector]


def kind_of(connector: Any) -> type:
    """PyNN's class for a connector. A script's own subclass stays itself, and runs its own code."""
    return vars(type(connector)).get("standard", type(connector))


def connect(projection: Any, connector: Any) -> None:
    """Give `projection` its synapses through `add_listed`, `add_rules` or PyNN's own hook."""
    kind = kind_of(connector)
    if kind is connectors.FromFileConnector:
        _from_list(projection, *_read(connector.file, projection.synapse_type))
    elif kind is connectors.FromListConnector:
        _from_list(projection, connector.conn_list, connector.column_names)
    elif kind is connectors.SmallWorldConnector:
        _small_world(projection, connector)
    elif kind is connectors.CSAConnector and connectors.csa.arity(connector.cset) == 2:
        pre, post = projection.shape
        table = list(connectors.csa.cross((0, pre - 1), (0, post - 1)) * connector.cset)
        _from_list(projection, np.array(table), ("weight", "delay"))
    elif kind is connectors.OneToOneConnector:
        _by_rule(projection, connector, rules.OneToOne)
    elif kind in _RULES and _needs_rule(projection, connector):
        _by_rule(projection, connector, _RULES[kind](projection, connector))
    elif kind is connectors.FixedProbabilityConnector:
        _fixed_probability(projection, _drawing_anew(projection, connector))
    else:
        _drawing_anew(projection, connector).connect(projection)
        return
    if connector.callback:
        connector.callback(1.0)


def _drawing_anew(projection: Any, connector: Any) -> Any:
    """PyNN's code repeats its draws for each projection, and sPyNNaker does not."""
    if projection.state.spynnaker_conventions and getattr(connector, "rng", None):
        connector = copy(connector)
        connector.rng = values.apart(connector.rng, len(projection.state.projections))
    return connector


def _read(file: Any, synapse_type: Any) -> tuple[Array, list[str]]:
    if isinstance(file, files.StandardTextFile):
        file.close()
        file = file.name
    if isinstance(file, str | os.PathLike):
        return read_connections(file, synapse_type.get_parameter_names())
    columns = file.get_metadata().get("columns", ("weight", "delay"))
    return np.atleast_2d(file.read()), [name for name in columns if name not in ("i", "j")]


def _number(connector: Any, size: int | None) -> Any:
    drawn = isinstance(connector.n, RandomDistribution)
    return np.asarray(connector.n.next(size)).astype(int) if drawn else connector.n


def _fixed_number(rule: type, name: str, connector: Any, size: int | None) -> RuleMaker:
    number = {name: _number(connector, size)}
    return partial(rule, **number, with_replacement=connector.with_replacement)


_RULES: dict[type, Callable[[Any, Any], RuleMaker]] = {
    connectors.AllToAllConnector: lambda projection, connector: rules.AllToAll,
    connectors.FixedProbabilityConnector: lambda projection, connector: partial(
        rules.FixedProbability, probability=min(1.0, connector.p_connect)
    ),
    connectors.FixedNumberPreConnector: lambda projection, connector: _fixed_number(
        rules.FixedInDegree, "degree", connector, projection.post.size
    ),
    connectors.FixedNumberPostConnector: lambda projection, connector: _fixed_number(
        rules.FixedOutDegree, "degree", connector, projection.pre.size
    ),
    connectors.FixedTotalNumberConnector: lambda projection, connector: _fixed_number(
        rules.FixedTotal, "total", connector, None
    ),
}


def declared(projection: Any, connector: Any) -> rules.Connector | None:
    """The connector and its distributions as a rule, where they are one. This draws nothing."""
    kind, parameters = kind_of(connector), projection.synapse_type.parameter_space
    if isinstance(getattr(connector, "n", 0), RandomDistribution) or not (
        (kind in _RULES or kind is connectors.OneToOneConnector)
        and all(values.fits_rule(parameters[name]) for name in ("weight", "delay"))
    ):
        return None
    make: Any = _RULES[kind](projection, connector) if kind in _RULES else rules.OneToOne
    sized = {name: copy(parameters[name]) for name in ("weight", "delay")}
    for lazy in sized.values():
        lazy.shape = projection.shape
    try:
        given = {name: values.for_rule(lazy, seeded=False) for name, lazy in sized.items()}
        return make(*projection.shape, **given)
    except ModelError:  # PyNN's own code takes more than a rule does
        return None


def _bars_self(projection: Any, connector: Any) -> bool:
    if getattr(connector, "allow_self_connections", True) is True:
        return False
    if projection.state.spynnaker_conventions and projection.pre != projection.post:
        return False
    return bool(np.isin(cell_ids(projection.pre_sides), cell_ids(projection.post_sides)).any())


def _needs_rule(projection: Any, connector: Any) -> bool:
    pre, post = projection.shape
    if connector.allow_self_connections == "NoMutual":
        return False
    if isinstance(connector, connectors.AllToAllConnector):
        constant = projection.synapse_type.parameter_space.is_homogeneous
        return constant or pre * post > MOST_SYNAPSES
    # sPyNNaker draws on the chip, and anew for each projection.
    if values.is_native(connector.rng) or projection.state.spynnaker_conventions:
        return True
    if isinstance(connector, connectors.FixedProbabilityConnector):
        return pre * post > MOST_PAIRS or pre * post * connector.p_connect > MOST_SYNAPSES
    # Below, PyNN's code is also passed over where it fails or ignores what was asked.
    if isinstance(connector.n, RandomDistribution) or connector.n == 0:
        return True
    bars_self = _bars_self(projection, connector)
    if isinstance(connector, connectors.FixedTotalNumberConnector):
        return connector.n > MOST_TOTAL or bars_self or not connector.with_replacement
    if bars_self and (connector.with_replacement or projection.pre != projection.post):
        return True
    rows = post if isinstance(connector, connectors.FixedNumberPreConnector) else pre
    return pre * post > MOST_PAIRS or rows * connector.n > MOST_SYNAPSES


def _by_rule(projection: Any, connector: Any, make: RuleMaker) -> None:
    # The projection's number joins the seed, as every connector has the same seed by default.
    drawn = values.draw_seed(connector.rng) if hasattr(connector, "rng") else 0
    seed = len(projection.state.projections) << 32 | drawn
    barred = _bars_self(projection, connector)
    parameters = projection.lazy_parameters()
    whole = len(projection.pre_sides) == len(projection.post_sides) == 1
    pairwise = isinstance(
        connector, connectors.AllToAllConnector | connectors.FixedProbabilityConnector
    )
    ordered = isinstance(connector, connectors.OneToOneConnector) and not parameters.is_homogeneous

    def count() -> int:
        return make(*projection.shape, weight=0, delay=0).count

    if (whole or pairwise) and not ordered and projection.fits_rule(parameters, count):
        projection.add_rules(make, barred, seed, parameters)
        return
    # Cell IDs are unique across populations, so one rule over them spans two assemblies.
    sides = cell_ids(projection.pre_sides), cell_ids(projection.post_sides)
    synapses = make(*sides, weight=0, delay=0, self_connections=not barred, seed=seed).gather()
    positions = []
    for ids, chosen in zip(sides, synapses[:2], strict=True):
        lookup = np.zeros(ids.max() + 1, np.int32)
        lookup[ids] = np.arange(ids.size)
        positions.append(lookup[chosen])
    projection.add_listed(*positions)


def _fixed_probability(projection: Any, connector: Any) -> None:
    """The draws of PyNN's code, which works on a copy of the generator, many targets at a time."""
    rng = deepcopy(connector.rng)
    sources, targets = cell_ids(projection.pre_sides), cell_ids(projection.post_sides)
    at_once = max(1, BLOCK_SIZE // 16 // sources.size)
    found = []
    for start in range(0, targets.size, at_once):
        draws = rng.next(min(at_once, targets.size - start) * sources.size)
        found.append(np.flatnonzero(draws < connector.p_connect) + start * sources.size)
    post, pre = np.divmod(np.concatenate(found), sources.size)
    if connector.allow_self_connections is not True:
        kept = sources[pre] != targets[post]
        if connector.allow_self_connections == "NoMutual":
            shared = np.isin(sources, targets)[pre] & np.isin(targets, sources)[post]
            kept = ~shared | (sources[pre] > targets[post])
        pre, post = pre[kept], post[kept]
    projection.add_listed(pre, post)


def _small_world(projection: Any, connector: Any) -> None:
    """PyNN describes this connector and has no code for it.

    Each target takes the sources nearer than `degree`, at most `n_connections` of them, and
    each synapse then moves to a random source with the probability `rewiring`.
    """
    rng = np.random.default_rng(
        [values.draw_seed(connector.rng), len(projection.state.projections)]
    )
    sources, targets = cell_ids(projection.pre_sides), cell_ids(projection.post_sides)
    reach = float(connector.d_expression.partition("<")[2])

    def columns() -> Iterator[Array]:
        distances = connector._generate_distance_map(projection).by_column()
        for target, distance in zip(targets, distances, strict=True):
            allowed = (sources != target) | (connector.allow_self_connections is True)
            near = np.flatnonzero(allowed & (np.ravel(distance) < reach))
            if connector.n_connections is not None:
                near = rng.permutation(near)[: connector.n_connections]
            moved = rng.random(near.size) < connector.rewiring
            near[moved] = rng.choice(np.flatnonzero(allowed), moved.sum())
            yield near

    pre = list(columns())
    projection.add_listed(np.concatenate(pre), np.repeat(range(len(pre)), list(map(len, pre))))


def _from_list(projection: Any, table: Array, names: Any) -> None:
    known = projection.synapse_type.get_parameter_names()
    for name in set(names) - set(known):
        raise projection.invalid(f"Its list has the column {name!r}.", f"Use {', '.join(known)}.")
    if not table.size:
        return
    if table.shape[1] != len(names) + 2:
        cause = f"Its list has {table.shape[1]} columns."
        raise projection.invalid(cause, f"Give {', '.join(['source', 'target', *names])}.")
    columns = {name: table[:, 2 + at] for at, name in enumerate(names)}
    for name, listed in projection.flat_lists.items():
        if columns.setdefault(name, listed).size != len(table):
            cause = f"Its list has {len(table)} rows, and it is given {listed.size} {name}s."
            raise projection.invalid(cause, "Give one for each row.")
    ends, kept = [], np.ones(len(table), bool)
    for column, (end, size) in enumerate(zip(("source", "target"), projection.shape, strict=True)):
        ends.append(indices(table[:, column], f"the {end}s of projection {projection.label!r}"))
        outside = (ends[-1] < 0) | (ends[-1] >= size)
        if outside.any():
            cause = f"Row {outside.argmax()} has the {end} {table[outside.argmax(), column]:g}."
            projection.stray_rows(cause, f"Use 0 to {size - 1}.")
            kept &= ~outside
    if not kept.all():
        ends, columns = [x[kept] for x in ends], {name: x[kept] for name, x in columns.items()}
    projection.add_listed(*ends, **columns)
