"""From a Nengo network to a `LinearGraph`. Nengo's builder gives the seeds, encoders and gains."""

from collections.abc import Hashable
from typing import Any

import nengo
import numpy as np
from nengo.builder import Model
from nengo.builder.connection import BuiltConnection
from nengo.builder.network import seed_network
from nengo.builder.signal import Signal, SignalDict
from nengo.ensemble import Neurons
from nengo.exceptions import BuildError
from scipy import sparse

from neurochip.compiler.registry import quantizer_of
from neurochip.model.target import Target
from neurochip.nengo import units
from neurochip.nengo.draws import count_earlier_draws
from neurochip.nengo.graph import ChipInlet, Hosted, LinearGraph, Links, Outlet, joined
from neurochip.nengo.placing import is_spiking, name_of, place, solve
from neurochip.support.arrays import Array
from neurochip.support.errors import Refusal, Refusals


class ModelReader:
    """`model` is Nengo's record of what was built, whose `params` a simulator shows as data.

    It starts with the ensembles and nodes, and is then given the noise and the connections.
    What does not fit a chip goes into `refusals`, and has a stand-in or is left out.
    """

    def __init__(
        self, network: Any, model: Any, target: Target, refractory: bool, refusals: Refusals
    ) -> None:
        self.model, self.target, self.dt = model, target, model.dt * 1000
        self.graph = LinearGraph(quantizer_of(target).hold_latency)
        # Where the links onto a sink are copied to, for a probe of its input.
        self.taps: dict[Hashable, Hashable] = {}
        self.network = model.toplevel = network
        self.refusals = refusals
        seed_network(network, model.seeds, model.seeded)
        for ensemble in network.all_ensembles:
            model.build(ensemble)
        self._draws = count_earlier_draws(network, model)
        self.placed = place(network, model, target, refractory, self.refusals)
        for cells in dict.fromkeys(placed.cells for placed in self.placed.values()):
            self.graph.add(cells)
        for ensemble in network.all_ensembles:
            self._ensemble(ensemble)
        for node in network.all_nodes:
            self._node(node)

    def links(self) -> Links:
        """Once all is linked: the folded graph, without the synapses that a chip lacks."""
        graph, links = self.graph, self.graph.folded()
        rows = joined(graph.rows[key] for key in graph.inlets)
        columns = joined(graph.columns[key] for key in graph.outlets)
        for chain, matrix in list(links.items()):
            hosted = [x.connection for x in chain if isinstance(x, Hosted)]
            for connection in hosted if hosted and matrix[rows][:, columns].nnz else ():
                kind = type(connection.synapse).__name__
                refusal = Refusal(
                    f"{name_of(connection, self.network)} does not fit a chip",
                    f"Its synapse is a {kind}, and between cells a chip has exponential ones.",
                    "Use Lowpass or Alpha, or pass the signal through a node that has a function.",
                )
                self.refusals.add(refusal)
                links.pop(chain, None)
        return links

    def decoded(self, connection: Any) -> Array:
        """What a spike of each neuron adds to the connection's output, before its synapse."""
        pre, rng = connection.pre_obj, np.random.RandomState(self.model.seeds[connection])
        placed = self.placed[getattr(pre, "ensemble", pre)]
        if isinstance(pre, Neurons):
            decoders, points, report = np.eye(pre.size_out)[connection.pre_slice], None, None
        else:
            decoders, points, report = solve(connection, placed, self.model, rng)
        weights = _product(_sample(connection.transform, rng), decoders)
        self._built(connection, weights, points, report)
        return weights * placed.spike

    def deliver(self, connection: Any, source: Hashable, matrix: Any = 1.0) -> None:
        """Link a source of the connection's output size to its post, through its synapse."""
        self._deliver(connection, self.graph.columns[source], matrix)

    def _ensemble(self, ensemble: Any) -> None:
        if placed := self.placed.get(ensemble):
            inlet = ChipInlet(
                placed.cells, placed.neurons, placed.encoders, ensemble.radius, placed=placed
            )
            self.graph.inlet(ensemble, inlet)
        else:
            self.graph.pass_through(ensemble, ensemble.dimensions, name_of(ensemble))

    def _node(self, node: Any) -> None:
        if node.output is None:
            self.graph.pass_through(node, node.size_in, name_of(node))
        else:
            unit = units.of_node(node, self.model.dt, self._draws.get(node, 0))
            self.graph.unit(node, unit, node.size_in, node.size_out)
        self.model.params[node] = None

    def add_noise(self, ensemble: Any) -> None:
        if ensemble.noise is None:
            return
        key, placed = (ensemble, "noise"), self.placed.get(ensemble)
        size = ensemble.n_neurons if placed else ensemble.dimensions
        earlier = self._draws.get(ensemble, 0)
        unit = units.of_process(ensemble, ensemble.noise, 0, size, self.model.dt, earlier)
        self.graph.unit(key, unit, 0, size)
        if not placed:
            self.graph.link(self.graph.rows[ensemble], self.graph.columns[key])
            return
        gain = self.model.params[ensemble].gain
        share = placed.tuning.sign / np.where(gain == 0, 1, np.abs(gain))
        self._link(ensemble.neurons, slice(None), self.graph.columns[key], share, None)

    def _rows(self, post: Any) -> Array:
        placed = self.placed.get(post.ensemble) if isinstance(post, Neurons) else None
        if placed and post not in self.graph.rows:
            direct = sparse.diags_array(placed.tuning.sign)
            self.graph.inlet(post, ChipInlet(placed.cells, placed.neurons, direct, None))
        if post not in self.graph.rows or not self.graph.rows[post].size:
            raise BuildError(f"Cannot connect to {post}: it is not in the model, or has no input.")
        return self.graph.rows[post]

    def columns_of(self, pre: Any) -> Array:
        placed = self.placed.get(pre.ensemble) if isinstance(pre, Neurons) else None
        if placed and pre not in self.graph.columns:
            spikes = sparse.eye_array(pre.size_out) * placed.spike
            self.graph.outlet(pre, Outlet(placed.cells, placed.neurons, spikes))
        if pre not in self.graph.columns or not self.graph.columns[pre].size:
            raise BuildError(f"Cannot read {pre}: it is not in the model, or has no output.")
        return self.graph.columns[pre]

    def _link(
        self, post: Any, part: Any, columns: Array, matrix: Any, synapse: Any, tap: Any = None
    ) -> None:
        self.graph.link(self._rows(post)[part], columns, matrix, synapse)
        if tapped := self.taps.get(post if tap is None else tap):
            self.graph.link(self.graph.rows[tapped][part], columns, matrix, synapse)

    def _deliver(self, connection: Any, columns: Array, matrix: Any) -> None:
        post = connection.post_obj
        # Whole weights bypass the value that a probe of the ensemble's input shows.
        whole = connection.solver.weights and is_spiking(post) and is_spiking(connection.pre_obj)
        tap = (post, "weights") if whole else None
        self._link(post, connection.post_slice, columns, matrix, _synapse(connection), tap)
        if tapped := self.taps.get(connection):
            self.graph.link(self.graph.rows[tapped], columns, matrix, connection.synapse)

    def _built(self, connection: Any, weights: Any, points: Any = None, report: Any = None) -> None:
        post = connection.post_obj
        if connection.solver.weights and is_spiking(post) and is_spiking(connection.pre_obj):
            weights = self.model.params[post].scaled_encoders[:, connection.post_slice] @ weights
        built = BuiltConnection(points, report, weights, connection.transform)
        self.model.params[connection] = built

    def static(self, connection: Any) -> None:
        """Link a connection as if it did not learn."""
        pre = connection.pre_obj
        if not is_spiking(pre):
            self._undecoded(connection)
        elif connection.solver.weights and not connection.solver.compositional:
            self._solved_weights(connection)
        else:
            self._rows(connection.post_obj)
            placed, decoders = self.placed[pre], self.decoded(connection)
            reach = np.abs(decoders @ placed.usual_rates.T).max(axis=1) / placed.spike
            self.graph.outlet(connection, Outlet(placed.cells, placed.neurons, decoders, reach))
            self.deliver(connection, connection)

    def _undecoded(self, connection: Any) -> None:
        columns = self.columns_of(connection.pre_obj)[connection.pre_slice]
        if isinstance(connection.function, np.ndarray):
            raise BuildError(f"{connection} has function points, and no neurons to decode.")
        if connection.function is not None:
            unit = units.of_function(connection)
            self.graph.unit(connection, unit, columns.size, connection.size_mid)
            self.graph.link(self.graph.rows[connection], columns)
            columns = self.graph.columns[connection]
        rng = np.random.RandomState(self.model.seeds[connection])
        matrix = _sample(connection.transform, rng)
        self._built(connection, matrix if connection.has_weights else None)
        self._deliver(connection, columns, matrix)

    def _solved_weights(self, connection: Any) -> None:
        """The solver gives whole weights, which bypass the encoders."""
        post, placed = connection.post_obj, self.placed[connection.pre_obj]
        rng, built = np.random.RandomState(self.model.seeds[connection]), self.model.params[post]
        transform = _product(_sample(connection.transform, rng), np.eye(connection.size_mid))
        onto = built.scaled_encoders[:, connection.post_slice] @ transform
        weights, points, report = solve(connection, placed, self.model, rng, onto)
        built_connection = BuiltConnection(points, report, weights, connection.transform)
        self.model.params[connection] = built_connection
        outlet = Outlet(placed.cells, placed.neurons, weights * placed.spike)
        columns = self.graph.outlet(connection, outlet)
        self._link(post.neurons, slice(None), columns, 1 / built.gain, _synapse(connection))


def _synapse(connection: Any) -> Any:
    usual = isinstance(connection.synapse, nengo.Lowpass | nengo.Alpha | None)
    return connection.synapse if usual else Hosted(connection)


def _product(transform: Any, decoders: Array) -> Array:
    if sparse.issparse(transform) or np.ndim(transform) == 2:
        return transform @ decoders
    return np.reshape(transform, (-1, 1)) * decoders


def _sample(transform: Any, rng: Any) -> Any:
    """A transform as a matrix or a diagonal. Any that Nengo can build is linear."""
    if isinstance(transform, nengo.transforms.NoTransform):
        return np.array(1.0)
    if isinstance(transform, nengo.Dense | nengo.Sparse):
        sample = transform.sample(rng=rng)
        return sample.allocate() if hasattr(sample, "allocate") else sample
    model, signals, given = Model(), SignalDict(), Signal(shape=transform.size_in)
    result, _ = model.build(transform, given, rng=rng)
    for operator in model.operators:
        operator.init_signals(signals)
    steps, columns = [x.make_step(signals, model.dt, rng) for x in model.operators], []
    for index in range(transform.size_in):
        signals[given] = np.arange(transform.size_in) == index
        for step in steps:
            step()
        columns.append(sparse.csc_array(signals[result][:, None]))
    return sparse.hstack(columns)
