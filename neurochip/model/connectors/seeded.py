"""Seeded rules that say which neurons are joined. A rule holds no synapse."""

import zlib
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator, default_rng

from neurochip.model.connectivity import BLOCK_SIZE, Column, Connectivity, Synapses
from neurochip.model.connectors import sampling
from neurochip.model.distributions import Distribution
from neurochip.support.arrays import Array, Values, frozen, indices, numbers
from neurochip.support.errors import ModelError
from neurochip.support.memory import require_listed
from neurochip.support.threads import ahead

_COUNTS, _PAIRS, _WEIGHTS, _DELAYS = range(4)
# Draws the senders and the receivers of one block.
Pairs = Callable[[], tuple[Array, ...]]


@dataclass(frozen=True, eq=False)
class Connector(Connectivity):
    """A rule that joins neurons, and draws their synapses anew on each pass over it."""

    pre: Values
    post: Values
    _: KW_ONLY
    weight: float | Distribution
    delay: float | Distribution
    self_connections: bool = True
    seed: int | None = None
    _rows_are_post: ClassVar[bool] = False

    def __post_init__(self) -> None:
        for name in ("pre", "post"):
            side = getattr(self, name)
            if np.ndim(side) == 0:
                object.__setattr__(self, name, int(self._whole(side, f"{name} size")))
                continue
            side = indices(side, f"the {name}synaptic neurons")
            if (side < 0).any() or np.unique(side).size < side.size:
                cause = f"Its {name} lists a neuron twice, or a negative one."
                raise self._invalid(cause, "List each once.")
            object.__setattr__(self, name, side)
        for name in ("weight", "delay"):
            if not isinstance(getattr(self, name), Distribution):
                value = numbers(getattr(self, name), f"a {name}")
                if value.ndim:
                    remedy = "Give one number or a distribution, or use Listed."
                    raise self._invalid(f"Its {name} has shape {value.shape}.", remedy)
                object.__setattr__(self, name, float(value))
        if self.seed is not None:
            object.__setattr__(self, "seed", int(self._whole(self.seed, "seed")))

    def seeded_by(self, label: str) -> "Connector":
        """Always the same object, since what has been learned stays with the same synapses."""
        if self.seed is not None:
            return self
        copies: dict[str, Connector] = vars(self).setdefault("_copies", {})
        return copies.setdefault(label, replace(self, seed=zlib.crc32(label.encode())))

    def _random(self, stream: int, block: int = 0, *more: int) -> Generator:
        return default_rng([stream, block, self.seed or 0, *more])

    @property
    @abstractmethod
    def count(self) -> int:
        """The number of synapses, found without making them."""

    @abstractmethod
    def _pairs(self) -> Iterator[Pairs]: ...

    @property
    def most_synapses(self) -> int:
        return self.count

    def gather(self) -> Synapses:
        require_listed(
            self.count, "a projection", "Use fewer synapses, or leave them as a seeded rule."
        )
        return super().gather()

    def blocks(self) -> Iterator[Synapses]:
        return ahead(self.jobs())

    def jobs(self) -> Iterator[Callable[[], Synapses]]:
        return (partial(self._block, *each) for each in enumerate(self._pairs()))

    @property
    def by_sender(self) -> bool:
        return not self._rows_are_post and bool((np.diff(_neurons(self.pre)) > 0).all())

    def without(self, *columns: Column) -> "Connector":
        """The same pairs, with 0 in the `columns` that need not be drawn."""
        zeros: dict[str, Any] = dict.fromkeys(columns, 0.0)
        return replace(self, **zeros)

    def _block(self, block: int, pairs: Pairs) -> Synapses:
        pre, post = pairs()
        weight = self._values(self.weight, _WEIGHTS, block, pre.size)
        return Synapses(pre, post, weight, self._values(self.delay, _DELAYS, block, pre.size))

    def _values(self, value: float | Distribution, stream: int, block: int, count: int) -> Array:
        if isinstance(value, Distribution):
            return value.draw(self._random(stream, block, value.seed), count)
        return np.broadcast_to(value, count)

    def _invalid(self, cause: str, remedy: str) -> ModelError:
        return ModelError(f"the rule {type(self).__name__} is not valid", cause, remedy)

    def _whole(self, values: Values, name: str) -> Array:
        array = np.asarray(values)
        if array.dtype.kind not in "iuf" or not np.all((array >= 0) & (array % 1 == 0)):
            raise self._invalid(f"Its {name} is {values!r:.60}.", "Give a whole number from 0.")
        return frozen(array, np.int64)


def _neurons(side: Values) -> Array:
    return np.arange(side, dtype=np.int32) if isinstance(side, int) else side


@dataclass(frozen=True, eq=False)
class OneToOne(Connector):
    """The k-th neuron of `pre` onto the k-th of `post`, as far as the shorter side goes.

    Attributes:
        pre: The number of presynaptic neurons, or an array of distinct indices.
        post: The same for the postsynaptic neurons.
        weight: A number or a distribution, in the unit and with the sign of the receptor.
        delay: A number or a distribution, in ms.
        self_connections: Whether a neuron may be joined to the one with its own index.
        seed: Rules with one seed draw the same numbers. Without any, the projection's label gives
            it one.

    Raises:
        ModelError: If a side lists a neuron twice, a weight or delay is an array, or a size is no
            whole number.
    """

    @property
    def count(self) -> int:
        return sum(pairs()[0].size for pairs in self._pairs())

    def _pairs(self) -> Iterator[Pairs]:
        pre, post = _neurons(self.pre), _neurons(self.post)
        pre, post = pre[: post.size], post[: pre.size]
        if not self.self_connections:
            pre, post = pre[pre != post], post[pre != post]
        for start in range(0, pre.size, BLOCK_SIZE):
            yield partial(tuple, [side[start : start + BLOCK_SIZE] for side in (pre, post)])


@dataclass(frozen=True, eq=False)
class _ByRow(Connector):
    """Each neuron of one side, a row, is given a count and picks that many partners."""

    @abstractmethod
    def _counts(self, rng: Generator, widths: Array) -> Array:
        """The synapses in each row, given how many partners each may choose from."""

    @property
    def count(self) -> int:
        return int(self._counts(self._random(_COUNTS), self._widths()).sum())

    def _sides(self) -> tuple[Array, Array]:
        pre, post = _neurons(self.pre), _neurons(self.post)
        return (post, pre) if self._rows_are_post else (pre, post)

    def _barred(self) -> Array:
        """The column that each row may not pick, or one past the last."""
        rows, columns = self._sides()
        barred = np.full(rows.size, columns.size, np.int32)
        if not self.self_connections:
            _, row, column = np.intersect1d(rows, columns, assume_unique=True, return_indices=True)
            barred[row] = column
        return barred

    def _widths(self) -> Array:
        size = self._sides()[1].size
        return size - (self._barred() < size).astype(np.int64)

    def _pairs(self) -> Iterator[Pairs]:
        (rows, columns), barred, widths = self._sides(), self._barred(), self._widths()
        counts = self._counts(self._random(_COUNTS), widths)
        replaces = getattr(self, "with_replacement", False)
        pick = sampling.with_replacement if replaces else sampling.without_replacement
        listed = [np.ndim(x) for x in (self.pre, self.post)][:: -1 if self._rows_are_post else 1]

        def pairs(block: int, part: slice) -> tuple[Array, Array]:
            row, column = pick(self._random(_PAIRS, block), counts[part], widths[part])
            if not self.self_connections:
                column += column >= barred[part].take(row)
            row = rows[part].take(row) if listed[0] else np.add(row, part.start, dtype=np.int32)
            column = columns.take(column) if listed[1] else column
            return (column, row) if self._rows_are_post else (row, column)

        _, starts = np.unique((np.cumsum(counts) - counts) // BLOCK_SIZE, return_index=True)
        for block, (start, stop) in enumerate(pairwise([*starts, rows.size])):
            if counts[start:stop].any():
                yield partial(pairs, block, slice(start, stop))


@dataclass(frozen=True, eq=False)
class AllToAll(_ByRow):
    """Every neuron of `pre` onto every neuron of `post`.

    Attributes:
        pre: The number of presynaptic neurons, or an array of distinct indices.
        post: The same for the postsynaptic neurons.
        weight: A number or a distribution, in the unit and with the sign of the receptor.
        delay: A number or a distribution, in ms.
        self_connections: Whether a neuron may be joined to the one with its own index.
        seed: Rules with one seed draw the same numbers. Without any, the projection's label gives
            it one.

    Raises:
        ModelError: If a side lists a neuron twice, a weight or delay is an array, or a size is no
            whole number.
    """

    def _counts(self, rng: Generator, widths: Array) -> Array:
        return widths


@dataclass(frozen=True, eq=False)
class FixedProbability(_ByRow):
    """Each pair of neurons is joined, or not, independently of the others.

    Attributes:
        pre: The number of presynaptic neurons, or an array of distinct indices.
        post: The same for the postsynaptic neurons.
        probability: That of a synapse between a pair, from 0 to 1.
        weight: A number or a distribution, in the unit and with the sign of the receptor.
        delay: A number or a distribution, in ms.
        self_connections: Whether a neuron may be joined to the one with its own index.
        seed: Rules with one seed draw the same numbers. Without any, the projection's label gives
            it one.

    Raises:
        ModelError: If a side lists a neuron twice, a weight or delay is an array, or the
            probability is out of range.
    """

    probability: float

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.probability <= 1:
            raise self._invalid(f"Its probability is {self.probability:g}.", "Give 0 to 1.")

    def _counts(self, rng: Generator, widths: Array) -> Array:
        return rng.binomial(widths, self.probability)


@dataclass(frozen=True, eq=False)
class _FixedDegree(_ByRow):
    degree: Values
    _: KW_ONLY
    with_replacement: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "degree", self._whole(self.degree, "degree"))
        widths = self._widths()
        if self.degree.shape not in ((), widths.shape):
            cause = f"Its degree has shape {self.degree.shape}."
            raise self._invalid(cause, f"Give one number, or {widths.size}.")
        if ((widths == 0) & (self.degree > 0)).any():
            raise self._invalid("A neuron has no partner to choose.", "Give it some, or degree 0.")

    def _counts(self, rng: Generator, widths: Array) -> Array:
        return np.broadcast_to(self.degree, widths.shape)


@dataclass(frozen=True, eq=False)
class FixedInDegree(_FixedDegree):
    """Each neuron of `post` receives so many synapses, from random neurons of `pre`.

    Attributes:
        pre: The number of presynaptic neurons, or an array of distinct indices.
        post: The same for the postsynaptic neurons.
        degree: The synapses onto a neuron: one number, or one for each of `post`.
        with_replacement: Whether each synapse chooses its partner anew. If not, a pair repeats only
            once all pairs of that neuron are used.
        weight: A number or a distribution, in the unit and with the sign of the receptor.
        delay: A number or a distribution, in ms.
        self_connections: Whether a neuron may be joined to the one with its own index.
        seed: Rules with one seed draw the same numbers. Without any, the projection's label gives
            it one.

    Raises:
        ModelError: If a side lists a neuron twice, a weight or delay is an array, or a neuron has
            no partner to choose.
    """

    _rows_are_post = True


@dataclass(frozen=True, eq=False)
class FixedOutDegree(_FixedDegree):
    """Each neuron of `pre` sends so many synapses, to random neurons of `post`.

    Attributes:
        pre: The number of presynaptic neurons, or an array of distinct indices.
        post: The same for the postsynaptic neurons.
        degree: The synapses from a neuron: one number, or one for each of `pre`.
        with_replacement: Whether each synapse chooses its partner anew. If not, a pair repeats only
            once all pairs of that neuron are used.
        weight: A number or a distribution, in the unit and with the sign of the receptor.
        delay: A number or a distribution, in ms.
        self_connections: Whether a neuron may be joined to the one with its own index.
        seed: Rules with one seed draw the same numbers. Without any, the projection's label gives
            it one.

    Raises:
        ModelError: If a side lists a neuron twice, a weight or delay is an array, or a neuron has
            no partner to choose.
    """


@dataclass(frozen=True, eq=False)
class FixedTotal(_ByRow):
    """So many synapses, each between a pair that is chosen evenly from all.

    Attributes:
        pre: The number of presynaptic neurons, or an array of distinct indices.
        post: The same for the postsynaptic neurons.
        total: The number of synapses.
        with_replacement: Whether a pair may be chosen several times.
        weight: A number or a distribution, in the unit and with the sign of the receptor.
        delay: A number or a distribution, in ms.
        self_connections: Whether a neuron may be joined to the one with its own index.
        seed: Rules with one seed draw the same numbers. Without any, the projection's label gives
            it one.

    Raises:
        ModelError: If a side lists a neuron twice, a weight or delay is an array, or there are too
            few pairs.
    """

    total: int
    _: KW_ONLY
    with_replacement: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "total", int(self._whole(self.total, "total")))
        pairs = int(self._widths().sum())
        if self.total > pairs and not (self.with_replacement and pairs):
            cause = f"It asks for {self.total} synapses among {pairs} pairs."
            raise self._invalid(cause, "Ask for fewer, or draw with replacement.")

    @property
    def count(self) -> int:
        return self.total

    def _counts(self, rng: Generator, widths: Array) -> Array:
        if self.with_replacement and self.total:
            return rng.multinomial(self.total, widths / widths.sum())
        return sampling.shares(rng, self.total, widths)
