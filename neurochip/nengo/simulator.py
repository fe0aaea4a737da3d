"""A stand-in for `nengo.Simulator`."""

import contextlib
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, Unpack

import nengo
import numpy as np
from nengo.builder import Model
from nengo.exceptions import ReadonlyError, SimulatorClosed, ValidationError

from neurochip.compiler.options import CompileOptions
from neurochip.compiler.registry import chip_of
from neurochip.compiler.targets import load_target
from neurochip.engines.session import Session
from neurochip.model.adjustments import Adjustment
from neurochip.model.footprint import require_room_for_samples
from neurochip.model.imperfections import Imperfections
from neurochip.model.network import Network
from neurochip.model.target import Target
from neurochip.nengo.building import build
from neurochip.nengo.chip import ChipSession
from neurochip.nengo.filters import Filter
from neurochip.nengo.findings import excuse, of_losses, sum_up
from neurochip.nengo.host import Fired, Host
from neurochip.nengo.rectifiers import Rectifiers
from neurochip.support.arrays import Array
from neurochip.support.defaults import DEFAULT_TARGET
from neurochip.support.errors import ModelError, Refusal
from neurochip.support.findings import Finding

# The options that change what is built, and that `compile` does not know.
BUILDING = ("relays", "refractory")
# The host works ahead by as many steps as keep it within this many values.
_BLOCK_VALUES = 1 << 22
_STEPS_WORTH_A_BAR = 500


class Data(Mapping[Any, Any]):
    """Each probe's rows, and the built values of every other object."""

    def __init__(self, built: dict[Any, Any], probes: Mapping[Any, list[Array]]) -> None:
        self._built, self._probes = built, probes

    def __getitem__(self, key: Any) -> Any:
        if key not in self._probes:
            return self._built[key]
        pieces = self._probes[key]
        if len(pieces) != 1:
            pieces[:] = [np.concatenate(pieces)] if pieces else []
        rows = pieces[0] if pieces else np.zeros(0)
        rows.setflags(write=False)
        return rows

    def __iter__(self) -> Iterator[Any]:
        return iter([*self._built, *self._probes])

    def __len__(self) -> int:
        return len(self._built) + len(self._probes)


class SessionOptions(CompileOptions, total=False):
    """Those of `neurochip.Session`, and adjustments by label as a recipe has them."""

    engine: str
    threads: int | None
    imperfections: Imperfections | None
    tuning: Mapping[str, Adjustment] | None


class Simulator:
    """Runs a Nengo network on a chip. Times are in seconds, as in Nengo.

    Args:
        network: The model.
        dt: The step, in seconds.
        seed: Seeds random processes. By default the network's seed plus 1.
        model: An empty `nengo.builder.Model`, to take the built values.
        progress_bar: Whether long runs show one.
        optimize: Nengo's option, which has no effect.
        target: The chip.
        relays: Forces or forbids relay cells. By default they are used where they are needed.
        refractory: False gives cells with no refractory period. On `loihi2` each is then one
            stock cell instead of three, and its spikes leave a step sooner.
        keep: Whether to hold on to every spike, however long the run.
        **options: Those of `neurochip.Session`, such as `engine`, `allow` and `threads`.

    Attributes:
        data: Each probe's rows, and the built values of every other object.

    Raises:
        ModelError: It is no `nengo.Network`, or its seed or the step is not valid.
        Refusal: A part does not fit the target.
    """

    # The target that the weights are made for, if it is not the one that runs them.
    _made_for: Target | None = None

    def __init__(
        self,
        network: nengo.Network,
        dt: float = 0.001,
        seed: int | None = None,
        model: Model | None = None,
        progress_bar: bool = True,
        optimize: bool = True,
        *,
        target: str | Target = DEFAULT_TARGET,
        relays: bool | None = None,
        refractory: bool = True,
        keep: bool = False,
        **options: Unpack[SessionOptions],
    ) -> None:
        self.model = empty_model(network, dt) if model is None else model
        if self.model.toplevel is not None or network is None:
            cause = "It holds Nengo's own operators, which a chip cannot run."
            raise Refusal("cannot run a model that is already built", cause, "Give the network.")
        self.target, self.progress_bar, self.closed = load_target(target), progress_bar, False
        tuning = options.pop("tuning", None)

        def loaded(made: Network) -> ChipSession:
            tuned = replace(made, tuning=tuning or made.tuning)
            return ChipSession(tuned, keep, target=self.target, **options)

        made_for = self._made_for or self.target
        self._built, self._chip = build(
            network, self.model, made_for, loaded, relays, refractory, tuning or ()
        )
        self._probed: dict[Any, list[Array]] = {probe: [] for probe in self.model.probes}
        self.data = Data(self.model.params, self._probed)
        self._earlier_losses = Counter[tuple[str, str]]()
        self._shown: set[tuple[str, str]] = set()
        self.seed = seed_of(network, seed)
        self._start()

    def __enter__(self) -> "Simulator":
        self._require_open("re-open")
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @property
    def dt(self) -> float:
        """The step, in seconds."""
        return self.model.dt

    @dt.setter
    def dt(self, value: float) -> None:
        raise ReadonlyError(attr="dt", obj=self)

    @property
    def n_steps(self) -> int:
        """The steps run since the last reset."""
        return self._host.step

    @property
    def time(self) -> float:
        """The seconds run since the last reset."""
        return self.n_steps * self.dt

    @property
    def session(self) -> Session | None:
        """The running `neurochip.Session`, with its `program`. None if all is on the host."""
        return self._chip.session

    @property
    def closed_loop(self) -> bool:
        """Whether the input may depend on what the chip does."""
        return self._built.plan.closed_loop or self._built.plan.listens

    @property
    def findings(self) -> tuple[Finding, ...]:
        """What has been changed, rounded or clipped so far."""
        own = self.session.findings if self.session else self._built.network.findings
        return self.with_host(own)

    def with_host(self, findings: Iterable[Finding]) -> tuple[Finding, ...]:
        """The chip's findings as they bear on a Nengo model, and then those of the host."""
        saturates = not chip_of(self.target).wraps
        cells = self._built.plan.graph.cells
        counting = {f"population {x.label!r}" for x in cells if isinstance(x, Rectifiers)}
        own = [excuse(finding, saturates, counting) for finding in findings]
        return (*own, *of_losses(self._earlier_losses + self._host.losses(), self.dt))

    def history(self) -> Network:
        """What has run, as a network whose input spikes are listed. It gives the same spikes."""
        network = self._chip.sent.network()
        return replace(network, findings=self.with_host(network.findings))

    def sources_of(self, probe: nengo.Probe) -> set[str]:
        """Whether the "chip", the "host" or both may have a part in what a probe shows."""
        if sampled := self._built.sampled.get(probe):
            return {"host" if sampled.constant else "chip"}
        return self._built.plan.sources_of(probe)

    def close(self) -> None:
        """End the simulation, and show the findings as warnings. Its `data` stay."""
        self.closed = True
        self._show_findings()

    def clear_probes(self) -> None:
        """Empty the rows of every probe."""
        for pieces in self._probed.values():
            pieces.clear()

    def reset(self, seed: int | None = None) -> None:
        """Return to time 0. A `seed` takes the place of that of the random processes."""
        self._require_open("reset")
        self.seed = self.seed if seed is None else seed
        self._earlier_losses += self._host.losses()
        self._chip.reset()
        self._start()

    def trange(self, dt: float | None = None, sample_every: float | None = None) -> Array:
        """The times of the rows of a probe, in seconds.

        Args:
            dt: Nengo's deprecated name for `sample_every`.
            sample_every: That of the probe, in seconds.
        """
        if dt is not None:
            if sample_every is not None:
                raise ValidationError("Give `sample_every` alone.", attr="dt", obj=self)
            warnings.warn("`dt` is deprecated. Use `sample_every`.", DeprecationWarning, 2)
        steps = np.arange(1, self.n_steps + 1)
        return self.dt * steps[self._due(steps, sample_every or dt)]

    def run(self, time_in_seconds: float, progress_bar: bool | None = None) -> None:
        """Run for the nearest whole number of steps, and show new findings as warnings.

        Args:
            time_in_seconds: How long.
            progress_bar: Whether to show one. By default as the simulator was told.

        Raises:
            nengo.exceptions.ValidationError: The time is negative or not finite.
        """
        if not 0 <= time_in_seconds < np.inf:
            message = f"Must be positive and finite (got {time_in_seconds:g})"
            raise ValidationError(message, attr="time_in_seconds")
        if not (steps := int(np.round(float(time_in_seconds) / self.dt))):
            warnings.warn(f"{time_in_seconds} s results in running for 0 timesteps.", stacklevel=2)
        self.run_steps(steps, progress_bar)
        self._show_findings()

    def step(self) -> None:
        """Run for one step."""
        self.run_steps(1)

    def run_steps(self, steps: int, progress_bar: bool | None = None) -> None:
        """Run for so many steps.

        Raises:
            SimulatorClosed: It is closed.
            Refusal: The last run ended in an error, and it has not been reset.
        """
        self._require_open("run")
        rows = {x: steps * self.dt / max(x.sample_every or 0, self.dt) for x in self._probed}
        samples = sum(probe.size_in * int(count) for probe, count in rows.items())
        require_room_for_samples(samples, "what the probes record")
        shown = self.progress_bar if progress_bar is None else progress_bar
        if not (shown and steps >= _STEPS_WORTH_A_BAR and sys.stderr.isatty()):
            return self._run(steps, None)
        with _bar(steps) as progress:
            return self._run(steps, progress)

    def _run(self, steps: int, progress: Callable[[int], None] | None) -> None:
        stop, self._chip.progress = self.n_steps + steps, progress
        if self._chip.step != self.n_steps:
            cause = "The last run ended in an error, part of the way through a step."
            raise Refusal("cannot run on", cause, "Call reset() first.")
        while self.n_steps < stop:
            start = self.n_steps
            count = self._block(stop - start)
            rows = self._host.advance(count, self._exchange)
            for probe, sampled in self._built.sampled.items():
                if (
                    probe.synapse
                    or sampled.constant
                    or self._due(start + count, probe.sample_every)
                ):
                    rows[probe] = self._sample(probe, sampled.read(self.session), count)
            for probe, values in rows.items():
                if probe.sample_every is not None:
                    values = values[self._due(np.arange(count) + start + 1, probe.sample_every)]
                if len(values):
                    self._probed[probe].append(values)

    def _exchange(self, count: int, steps: Array, channels: Array) -> Fired:
        return self._chip.run(count, steps, channels)

    def _block(self, left: int) -> int:
        """As far as the host can work ahead, which is never past a reading of the chip's state."""
        count = min(left, longest_block(self._built.plan))
        for probe, sampled in self._built.sampled.items():
            if count > 1 and not sampled.constant:
                due = self._due(np.arange(count) + self.n_steps + 1, probe.sample_every)
                count = 1 if probe.synapse else int(due.argmax()) + 1 if due.any() else count
        return count

    def _sample(self, probe: Any, value: Array, count: int) -> Array:
        rows = np.broadcast_to(value, (count, *value.shape))
        if probe.synapse is None:
            return rows
        if probe not in self._filters:
            self._filters[probe] = Filter(probe.synapse, value.shape, self.dt)
        return self._filters[probe].push(rows.reshape(count, -1))[:-1].reshape(rows.shape)

    def _due(self, steps: Any, every: float | None) -> Any:
        return steps % (1 if every is None else every / self.dt) < 1

    def _show_findings(self) -> None:
        """A script written for Nengo does not look at `findings`."""
        fresh = [x for x in self.findings if (x.code, x.subject) not in self._shown]
        for finding in sum_up(x for x in fresh if x.severity != "note"):
            warnings.warn(str(finding), stacklevel=3)
        self._shown |= {(x.code, x.subject) for x in fresh if x.severity != "note"}

    def _start(self) -> None:
        self._host, self._filters = Host(self._built.plan, self.seed), dict[Any, Filter]()
        self.clear_probes()

    def _require_open(self, action: str) -> None:
        if self.closed:
            raise SimulatorClosed(f"Cannot {action} a Simulator that is closed.")


class QuietSimulator(Simulator):
    """For a caller that reports the findings itself."""

    def _show_findings(self) -> None:
        pass


def empty_model(network: Any, dt: float) -> Any:
    if not isinstance(network, nengo.Network):
        raise ModelError(f"cannot build a {type(network).__name__}", "", "Give a nengo.Network.")
    if not 0 <= (network.seed or 0) < 2**32 - 1:
        raise ModelError(f"the seed is {network.seed}", "", f"Give one from 0 to {2**32 - 2}.")
    if not 0 < dt < np.inf:
        raise ModelError(f"the time step is {dt:g} s", "", "Give a step above 0.")
    return Model(dt=float(dt), label=f"{network}, dt={dt:f}")


def seed_of(network: Any, seed: int | None) -> int:
    if seed is not None:
        return seed
    return int(np.random.randint(2**31 - 1)) if network.seed is None else network.seed + 1


def longest_block(plan: Any) -> int:
    widest = max(plan.width, 4 * len(plan.ports.labels), 1)
    return 1 if plan.stepwise else max(_BLOCK_VALUES // widest, 1)


@contextlib.contextmanager
def _bar(steps: int) -> Iterator[Callable[[int], None]]:
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Simulating", total=steps)
        yield lambda done: bar.advance(task, done)
