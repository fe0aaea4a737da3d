"""sPyNNaker's connectors between grids of cells, which fill a grid along x first.

Its binaries for them hold one kernel and no rows. We list the same synapses.
"""

from typing import Any

import numpy as np
from pyNN.connectors import Connector
from pyNN.random import RandomDistribution

from neurochip.pynn.exceptions import InvalidConnection
from neurochip.pynn.spynnaker.models import StaticSynapse
from neurochip.support.arrays import Array
from neurochip.support.errors import user_line
from neurochip.support.memory import require_memory

__all__ = [
    "Convolution",
    "ConvolutionConnector",
    "KernelConnector",
    "PoolDense",
    "PoolDenseConnector",
]
# What listing a synapse takes at the most.
_BYTES = 64


class WeightlessSynapse(StaticSynapse):
    """The synapse type of a connector that has the weights itself."""

    def __init__(self, delay: float | None = None) -> None:
        super().__init__(delay=delay)


Convolution = PoolDense = WeightlessSynapse


def _invalid(connector: Connector, cause: str, remedy: str) -> InvalidConnection:
    headline = f"a {type(connector).__name__} is not valid"
    return InvalidConnection(headline, cause, remedy, user_line())


def _pair(connector: Connector, name: str, value: Any, least: int = 1) -> Array:
    """Along x and y. None is the `least`."""
    given = np.asarray(least if value is None else value)
    given = np.append(given, 1) if given.shape == (1,) else given
    if given.shape not in ((), (2,)) or given.dtype.kind not in "iub" or (given < least).any():
        remedy = f"Give one or two whole numbers from {least}."
        raise _invalid(connector, f"Its {name} is {value!r:.60}.", remedy)
    return np.broadcast_to(given, 2).astype(np.int64)


def _filled(connector: Connector, name: str, values: Any, shape: Any) -> Array:
    """One number, a distribution, or as many values as the shape has places."""
    count = int(np.prod(shape))
    given = np.array(
        values.next(count) if isinstance(values, RandomDistribution) else values, float
    )
    if given.size not in (1, count):
        cause = f"Its {name} has {given.size} values."
        raise _invalid(connector, cause, f"Give {' x '.join(map(str, shape))}.")
    return np.broadcast_to(given.ravel(), count).reshape(shape)


def _grid(projection: Any, cells: Any) -> Array:
    structure = getattr(cells, "structure", None) if hasattr(cells, "celltype") else None
    sizes = getattr(structure, "calculate_size", lambda _: ())(cells.size)
    if len(sizes) != 2 or hasattr(cells, "parent"):
        remedy = "Give a whole Population with structure=Grid2D(width / height)."
        raise projection.invalid(f"{cells.label!r} is no grid.", remedy)
    return np.array(sizes, np.int64)


def _places(grid: Array) -> Array:
    """(2, cells): x and y."""
    return np.stack(np.divmod(np.arange(grid.prod()), grid[0])[::-1])


class _Pooling(Connector):
    """Sources in one pool act alike, each with its share of the weight. A weight's sign picks its
    receptor.
    """

    def __init__(self, shape: Any, stride: Any, receptors: tuple[str, str], callback: Any) -> None:
        super().__init__(callback=callback)
        self.pooled = shape is not None
        self.pool_shape = _pair(self, "pool_shape", shape)
        self.pool_stride = _pair(self, "pool_stride", shape if stride is None else stride)
        self.positive_receptor_type, self.negative_receptor_type = receptors

    def _pools(self, shape: Any) -> Array:
        return np.array(shape) // (self.pool_stride if self.pooled else 1)

    def _add(self, projection: Any, pre: Array, post: Array, weight: Array) -> None:
        for receptor, own in (
            (self.positive_receptor_type, weight > 0),
            (self.negative_receptor_type, weight < 0),
        ):
            projection.add_onto(receptor, pre[own], post[own], weight[own] / self.pool_shape.prod())


class ConvolutionConnector(_Pooling):
    """A source's place is pooled, padded and divided by the strides. The kernel is then laid over
    the targets round that place, as sPyNNaker's binary does it.
    """

    parameter_names = ("kernel_weights",)

    def __init__(
        self,
        kernel_weights: Any,
        kernel_shape: Any = None,
        strides: Any = None,
        padding: Any = None,
        pool_shape: Any = None,
        pool_stride: Any = None,
        positive_receptor_type: str = "excitatory",
        negative_receptor_type: str = "inhibitory",
        safe: bool = True,
        verbose: bool = False,
        callback: Any = None,
        filter_edges: bool = True,
    ) -> None:
        receptors = positive_receptor_type, negative_receptor_type
        super().__init__(pool_shape, pool_stride, receptors, callback)
        whole = not isinstance(kernel_weights, RandomDistribution) and np.ndim(kernel_weights) == 2
        if not whole and kernel_shape is None:
            cause = "Its kernel_weights are no table."
            raise _invalid(self, cause, "Give a table, or a kernel_shape.")
        shape = _pair(self, "kernel_shape", np.shape(kernel_weights) if whole else kernel_shape)
        if not (shape % 2).all():
            cause = f"Its kernel is {shape[0]} by {shape[1]}, and the firmware reads past its end."
            raise _invalid(self, cause, "Give odd lengths: add a row or column of zeros.")
        self.kernel_weights = _filled(self, "kernel_weights", kernel_weights, shape)
        self.strides, self.padding = (
            _pair(self, "strides", strides),
            _pair(self, "padding", padding, 0),
        )

    def get_post_shape(self, shape: Any) -> tuple[int, ...]:
        """The grid of targets for this grid of sources."""
        padded = self._pools(shape) - self.kernel_weights.shape + 1 + 2 * self.padding
        return tuple(np.maximum(padded // self.strides, 1).tolist())

    def connect(self, projection: Any) -> None:
        sources, targets = (_grid(projection, cells) for cells in (projection.pre, projection.post))
        if (wanted := self.get_post_shape(sources)) != tuple(targets):
            cause = f"Its targets are {targets[0]} by {targets[1]}."
            raise projection.invalid(cause, f"Make them {wanted[0]} by {wanted[1]}.")
        shape = np.array(self.kernel_weights.shape)
        _require_room(projection, int(sources.prod() * shape.prod()))
        centres = _places(sources).T // self.pool_stride - shape // 2 + self.padding
        reached = (centres // self.strides - shape // 2)[:, None] + _places(shape).T
        # The firmware divides without a sign, and so loses the sources before the first centre.
        kept = (centres >= 0) | (self.strides == 1)
        pre, k = np.nonzero((kept[:, None] & (reached >= 0) & (reached < targets)).all(axis=2))
        if (self.strides > 1).any():
            message = (
                "As on a board, its strides group the sources, and the kernel is then laid over "
                "neighbouring targets. That is not the strided convolution of a trained network."
            )
            _note(projection, message, "For that, list the synapses, or use neurochip.Convolution.")
        self._add(
            projection, pre, reached[pre, k] @ [1, targets[0]], self.kernel_weights.ravel()[k]
        )


class PoolDenseConnector(_Pooling):
    """Every pool of sources reaches every target. `weights` goes by pool, and then by target."""

    parameter_names = ("weights",)

    def __init__(
        self,
        weights: Any,
        pool_shape: Any = None,
        pool_stride: Any = None,
        positive_receptor_type: str = "excitatory",
        negative_receptor_type: str = "inhibitory",
        safe: bool = True,
        verbose: bool = False,
        callback: Any = None,
    ) -> None:
        receptors = positive_receptor_type, negative_receptor_type
        super().__init__(pool_shape, pool_stride, receptors, callback)
        self.weights = weights

    @classmethod
    def get_post_pool_shape(
        cls, pre_shape: Any, pool_shape: Any = None, pool_stride: Any = None
    ) -> Array:
        """The grid of pools for this grid of sources."""
        return cls(0, pool_shape, pool_stride)._pools(pre_shape)

    def connect(self, projection: Any) -> None:
        sources, targets = _grid(projection, projection.pre), projection.post.size
        _require_room(projection, int(sources.prod()) * targets)
        pools = self._pools(sources)
        weights = _filled(self, "weights", self.weights, (*pools, targets)).reshape(-1, targets)
        pool = _places(sources).T // self.pool_stride
        pre = np.flatnonzero((pool < pools).all(axis=1))
        if np.ptp(self.pool_stride) or pre.size < len(pool):
            message = (
                "Given this script, a board reads wrong weights, as its pools are not square or "
                "leave sources over. Here and in our deployment they are the script's own."
            )
            _note(projection, message)
        weights = weights[pool[pre] @ [pools[1], 1]].ravel()
        self._add(
            projection, np.repeat(pre, targets), np.tile(np.arange(targets), pre.size), weights
        )


class KernelConnector(Connector):
    """Each target takes the sources round its own place. Shapes and steps are (rows, columns)."""

    parameter_names = ("shape_pre", "shape_post", "shape_kernel")

    def __init__(
        self,
        shape_pre: Any,
        shape_post: Any,
        shape_kernel: Any,
        weight_kernel: Any = None,
        delay_kernel: Any = None,
        shape_common: Any = None,
        pre_sample_steps_in_post: Any = None,
        pre_start_coords_in_post: Any = None,
        post_sample_steps_in_pre: Any = None,
        post_start_coords_in_pre: Any = None,
        safe: bool = True,
        space: Any = None,
        verbose: bool = False,
        callback: Any = None,
    ) -> None:
        super().__init__(callback=callback)
        self.shape_pre = _pair(self, "shape_pre", shape_pre)
        self.shape_post = _pair(self, "shape_post", shape_post)
        self.shape_kernel = _pair(self, "shape_kernel", shape_kernel)
        self._pre_step = _pair(self, "pre_sample_steps_in_post", pre_sample_steps_in_post)
        self._pre_start = _pair(self, "pre_start_coords_in_post", pre_start_coords_in_post, 0)
        self._post_step = _pair(self, "post_sample_steps_in_pre", post_sample_steps_in_pre)
        self._post_start = _pair(self, "post_start_coords_in_pre", post_start_coords_in_pre, 0)
        self._kernels = {
            name: _filled(self, f"{name}_kernel", values, self.shape_kernel).ravel()
            for name, values in (("weight", weight_kernel), ("delay", delay_kernel))
            if values is not None
        }

    def connect(self, projection: Any) -> None:
        if (sizes := (self.shape_pre.prod(), self.shape_post.prod())) != projection.shape:
            cause = f"Its shapes have {sizes[0]} sources and {sizes[1]} targets."
            raise projection.invalid(cause, "Give the shapes of its two sides.")
        _require_room(projection, int(sizes[1] * self.shape_kernel.prod()))
        targets, offsets = (_places(x[::-1])[::-1].T for x in (self.shape_post, self.shape_kernel))
        centres = self._post_start + targets * self._post_step
        centres = (centres - self._pre_start - 1) // self._pre_step + 1
        taken = centres[:, None] + offsets - self.shape_kernel // 2
        post, k = np.nonzero(((taken >= 0) & (taken < self.shape_pre)).all(axis=2))
        given = {name: kernel[k] for name, kernel in self._kernels.items()}
        projection.add_listed(taken[post, k] @ [self.shape_pre[1], 1], post, **given)


def _note(projection: Any, message: str, remedy: str = "") -> None:
    projection.state.note("vendor-defect", f"projection {projection.label!r}", message, remedy)


def _require_room(projection: Any, synapses: int) -> None:
    why, remedy = f"Its {synapses:,} synapses", "Use smaller grids or kernels."
    require_memory(_BYTES * synapses, f"projection {projection.label!r}", why, remedy)
