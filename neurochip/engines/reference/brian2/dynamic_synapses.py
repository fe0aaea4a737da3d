"""Brian2's synapses for a projection that has dynamics."""

import textwrap
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

import numpy as np

from neurochip.engines.reference.brian2.objects import Brian2Objects
from neurochip.engines.reference.brian2.rules import RENAMED, RULES
from neurochip.engines.reference.brian2.stage import refusal
from neurochip.model.network import Epoch
from neurochip.model.parts import Projection
from neurochip.model.recording import Spikes, Trace
from neurochip.model.synapse_equations import SynapseEquations
from neurochip.support.arrays import Array, delay_steps, nearest_steps


def has_rule(projection: Projection) -> bool:
    return bool(projection.dynamics) and not isinstance(projection.dynamics, SynapseEquations)


def build_dynamic_synapses(
    objects: Brian2Objects, epochs: Sequence[Epoch], sources: Mapping[str, Spikes]
) -> dict[tuple[str, int], "Brian2DynamicSynapses"]:
    """By label and the start of an epoch. Versions with the same synapses share their state."""
    found: dict[tuple[str, int], Brian2DynamicSynapses] = {}
    latest: dict[str, Brian2DynamicSynapses] = {}
    parts: dict[str, Projection] = {}
    for epoch in epochs:
        for part in (part for part in epoch.network.projections if has_rule(part)):
            old = latest.get(part.label)
            if not old or not part.continues(parts[part.label]):
                latest[part.label] = Brian2DynamicSynapses(
                    objects, part, epoch, sources.get(part.pre)
                )
            parts[part.label] = part
            latest[part.label].lasts_until(epoch.start + epoch.steps)
            found[part.label, epoch.start] = latest[part.label]
    return found


class Brian2DynamicSynapses:
    """A spike passes if it was sent from step `opens` to before `closes`.

    Learning happens in the step that starts at the moment when a spike passes the synapse.
    """

    def __init__(
        self, objects: Brian2Objects, projection: Projection, epoch: Epoch, fired: Spikes | None
    ) -> None:
        if type(projection.dynamics) not in RULES:
            raise refusal(
                projection, f"It has no equations for {type(projection.dynamics).__name__}."
            )
        assert projection.dynamics
        self.projection, self._objects = projection, objects
        network, rule = epoch.network, RULES[type(projection.dynamics)]
        objects.require_single_spikes(projection, projection.pre)
        pre, post, weight, delay = projection.synapses.gather()
        inputs = network.population(projection.post).cell.inputs
        self._sign = next(item.sign for item in inputs if item.name == projection.receptor)
        self._members, self._synapses = np.arange(pre.size, dtype=np.int32), None
        if not pre.size:
            return

        adding, slot, lag_of_none = objects.arrival(projection, network)
        steps, from_cell = delay_steps(delay, objects.dt), fired is None
        share = getattr(projection.dynamics, "dendritic", rule.dendritic)
        back = 0 * steps if share is None else np.rint(share * steps)
        forth = 0 * steps if share is None else steps - back
        lags = {"deliver": steps + lag_of_none, "learn": forth + from_cell, "post": back + 1}
        spikes, most = spike_counter(fired, network.population(projection.pre).size)

        def code(name: str, statements: str, repeats: int) -> str:
            sent = f"(t_in_timesteps - {name}_lag)"
            live = f"int({sent} >= opens and {sent} < closes)"
            count = "1" if from_cell or name == "post" else f"spikes(source, {sent})"
            body = textwrap.dedent(statements).strip()
            each = [f"on = {live} * int({count} > {k})\n{body}" for k in range(repeats)]
            return "\n".join(["now = t_in_timesteps * moment", *each])

        delivery = f"{textwrap.dedent(rule.deliver).strip()}\ntotal += amount"
        on_pre = {
            "deliver": f"total = 0 * w\n{code('deliver', delivery, most)}\n"
            f"{adding} {self._sign} * total"
        }
        on_pre |= {"learn": code("learn", rule.on_pre, most)} if rule.on_pre else {}
        given = self._parameters(projection)
        columns = {name: given.get(x, x) for name, x in rule.state.items()}  # type: ignore[arg-type]
        columns |= {f"{name}_lag": lag for name, lag in lags.items()}
        columns |= {"w": np.abs(weight), "source": pre, "passed": lags["learn"] <= lags["deliver"]}
        columns["passed"] &= slot == "synapses"
        shared = {"opens": epoch.start, "closes": 0} | (given if projection.learns else {})
        columns |= {} if projection.learns else given

        rng = np.random.default_rng(
            [network.seed, epoch.segment, epoch.start, zlib.crc32(projection.label.encode())]
        )
        functions = {"spikes": spikes, "successes": lambda n, p: rng.binomial(n.astype(int), p)}
        sender, first = objects.sender(projection.pre)
        self._synapses = synapses = objects.brian.Synapses(
            sender,
            objects.cells[projection.post],
            "\n".join([*(f"{x} : 1" for x in columns), *(f"{x} : 1 (shared)" for x in shared)]),
            on_pre=on_pre,
            on_post=code("post", rule.on_post, 1) if rule.on_post else None,
            dtype=dict.fromkeys([*columns, *shared], np.float64),
            namespace={"moment": objects.dt}
            | {name: self._function(each) for name, each in functions.items()},
            **objects.common,
        )
        synapses.connect(i=pre + first, j=post + objects.span[projection.post].start, namespace={})
        for name, values in (columns | shared).items():
            synapses.variables[name].set_value(values)
        for order, name in enumerate(("learn", "deliver", "post")):
            if name in on_pre or (name == "post" and rule.on_post):
                pathway = getattr(synapses, name)
                pathway.variables["delay"].set_value(lags[name] * objects.clock.dt_)
                pathway.when, pathway.order = slot if name == "deliver" else "synapses", order
        if rule.each_step:
            live = "on = int(t_in_timesteps >= opens and t_in_timesteps < closes)"
            each_step = f"{live}\n{textwrap.dedent(rule.each_step)}"
            synapses.run_regularly(each_step, when="end", **objects.common)
        objects.network.add(synapses)

    def lasts_until(self, step: int) -> None:
        if self._synapses is not None:
            self._synapses.variables["closes"].set_value(step)

    def load(self, projection: Projection) -> None:
        """Take the parameters of another version, and its weights if they are new."""
        old, self.projection = self.projection, projection
        if self._synapses is not None:
            if projection.synapses is not old.synapses:
                self._synapses.variables["w"].set_value(np.abs(projection.synapses.gather().weight))
            for name, values in self._parameters(projection).items():
                self._synapses.variables[name].set_value(values)

    def weights(self, step: int) -> Trace:
        held = np.empty(0) if self._synapses is None else self._synapses.variables["w"].get_value()
        unit, dt = np.full(1, float(self._sign)), self._objects.dt
        return Trace(self._members, np.array([step]), held[None].copy(), unit, np.zeros(1), dt)

    def _parameters(self, projection: Projection) -> dict[str, Any]:
        assert projection.dynamics
        given = {
            RENAMED.get(item.name, item.name): getattr(projection.dynamics, item.name)
            for item in fields(projection.dynamics)
        }
        if "period" in given:
            given["period_steps"] = max(nearest_steps(given.pop("period"), self._objects.dt), 1)
        return given

    def _function(self, compute: Any) -> Any:
        return self._objects.brian.Function(compute, arg_units=[1, 1], return_unit=1)


def spike_counter(fired: Spikes | None, size: int) -> tuple[Any, int]:
    """A function for how often source neurons fired in given steps, and the most that one does."""
    keys = np.empty(0, np.int64) if fired is None else np.sort(fired.steps * size + fired.neurons)

    def spikes(neurons: Array, steps: Array) -> Array:
        wanted = (steps * size + neurons).astype(np.int64)
        return keys.searchsorted(wanted, "right") - keys.searchsorted(wanted)

    return spikes, int(np.unique(keys, return_counts=True)[1].max(initial=1))
