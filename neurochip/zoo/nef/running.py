"""A Nengo model on one side of an experiment, and in Nengo itself."""

import importlib
from typing import Any

from neurochip.nengo import require_nengo
from neurochip.zoo.experiment import Trial


class _Nengo:
    """The package `nengo`, imported on first use, so that the zoo loads without that extra."""

    def __getattr__(self, name: str) -> Any:
        require_nengo()
        return getattr(importlib.import_module("nengo"), name)


nengo: Any = _Nengo()


def simulated(trial: Trial, network: Any, seconds: float, *, held: bool = True) -> Any:
    """The probes' data, which are `held` to float. The trial keeps the warnings, for its page."""
    from neurochip.nengo.simulator import QuietSimulator

    options: dict[str, Any] = trial.session_options()
    with QuietSimulator(network, progress_bar=False, **options) as simulator:
        steps = round(seconds / simulator.dt)
        while simulator.n_steps < steps:
            simulator.run_steps(min(2000, steps - simulator.n_steps))
            trial.listener(None)
        trial.note(simulator.session.program if simulator.session else None, steps)
        trial.keep(simulator.findings)
    for number, probe in enumerate(network.all_probes if held else ()):
        if (rows := simulator.data[probe]).size and probe.attr != "weights":
            every = probe.sample_every or simulator.dt
            unit = "Hz" * isinstance(probe.obj, nengo.ensemble.Neurons)
            trial.observe(f"probe {number} of {network.label}", rows, 1000 * every, unit)
    return simulator.data


def in_nengo(network: Any, seconds: float) -> Any:
    """The probes' data. A model of its own keeps Nengo from caching decoders on disk."""
    with nengo.Simulator(network, model=nengo.builder.Model(), progress_bar=False) as simulator:
        simulator.run(seconds)
    return simulator.data
