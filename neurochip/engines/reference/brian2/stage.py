"""What all of Brian2's objects in one run share."""

import zlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from neurochip.dynamics.system import System
from neurochip.engines.reference.brian2.texts import ONE_DRAW, alias
from neurochip.model.equations import Equations
from neurochip.model.parts import Population, Projection
from neurochip.model.synapse_equations import SynapseEquations
from neurochip.support.errors import Refusal

Model = Equations | SynapseEquations


def refusal(part: Population | Projection, cause: str, verb: str = "run") -> Refusal:
    remedy = f"Use {'a shorter step, or ' * (verb == 'integrate')}the engine float."
    return Refusal(f"the engine brian2 cannot {verb} {part}", cause, remedy, part.origin)


class Brian2Stage:
    def __init__(self, brian: Any, dt: float, seed: int) -> None:
        self.brian, self.dt, self.seed, self.network = brian, dt, seed, brian.Network()
        self.clock = brian.Clock(dt * brian.ms, name="neurochip_clock*")
        # Given to each object, so that neither a compiler nor a preference is needed.
        self.common = {"clock": self.clock, "codeobj_class": brian.NumpyCodeObject}
        self._step = self.clock.variables["timestep"].get_value()

    @property
    def step(self) -> int:
        return int(self._step[0])

    def call(self, function: Any, when: str, order: int = 0) -> None:
        """In every step."""
        operation = self.brian.NetworkOperation(function, clock=self.clock, when=when, order=order)
        self.network.add(operation)

    def regularly(self, group: Any, code: str, when: str, order: int) -> Any:
        return group.run_regularly(code, when=when, order=order, **self.common)

    def function(self, compute: Any, arguments: int) -> Any:
        function = self.brian.Function(compute, arg_units=[1] * arguments, return_unit=1)
        function.implementations.add_numpy_implementation(compute)
        return function


class NamedDraws:
    """While a model names its `draw`, a generator of its own stands in for NumPy's global one."""

    def __init__(
        self, stage: Brian2Stage, label: str, group: Any, versions: Sequence[Model]
    ) -> None:
        seed, named = [stage.seed, zlib.crc32(label.encode())], {x.draw for x in versions} - {0}
        self._generators = {draw: np.random.PCG64([*seed, draw]) for draw in named}
        self.draw = 0
        for runner in group.contained_objects if named else ():
            runner.run = partial(self._run, runner.run)

    def _run(self, run: Callable[[], None]) -> None:
        usual = np.random.mtrand.get_bit_generator()
        np.random.mtrand.set_bit_generator(self._generators.get(self.draw, usual))
        try:
            run()
        finally:
            np.random.mtrand.set_bit_generator(usual)


class TimedArrays:
    """Brian2's own, as long as the longest version of each. `namespace` is for a model's texts."""

    def __init__(
        self,
        stage: Brian2Stage,
        part: Population | Projection,
        owner: str,
        versions: Sequence[Model],
    ) -> None:
        self.namespace = {ONE_DRAW: stage.function(lambda draws: np.ravel(draws)[0], 1)}
        self._tables = {}
        for name, first in versions[0].arrays.items():
            arrays = [model.arrays.get(name) for model in versions]
            if len({x and (x.dt, x.values.shape[1:]) for x in arrays}) > 1:
                raise refusal(part, f"The interval or the columns of its {name} change.")
            values = np.zeros((max(len(x.values) for x in arrays), *first.values.shape[1:]))
            timed = stage.brian.TimedArray(values, dt=first.dt * stage.brian.ms)
            self.namespace[alias(owner, name)], self._tables[name] = timed, timed.values

    def load(self, model: Model, system: System) -> None:
        for name, table in self._tables.items():
            values = model.arrays[name].values * system.scales[name]
            table[: len(values)], table[len(values) :] = values, values[-1]
