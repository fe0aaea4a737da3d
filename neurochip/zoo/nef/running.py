"""A Nengo model on one side of an experiment, and in Nengo itself."""

from typing import Any

import neurochip.nengo
from neurochip.zoo.experiment import Trial


def simulated(trial: Trial, network: Any, seconds: float) -> Any:
    """The probes' data."""
    options = {"target": trial.target, "engine": trial.engine, "threads": 1}
    with neurochip.nengo.Simulator(network, progress_bar=False, **options) as simulator:
        trial.note(simulator.session.program)
        steps = round(seconds / simulator.dt)
        while simulator.n_steps < steps:
            simulator.run_steps(min(2000, steps - simulator.n_steps))
            trial.listener(None)
        trial.keep(simulator.findings)
    return simulator.data


def in_nengo(network: Any, seconds: float) -> Any:
    """The probes' data. A model of its own keeps Nengo from caching decoders on disk."""
    import nengo

    with nengo.Simulator(network, model=nengo.builder.Model(), progress_bar=False) as simulator:
        simulator.run(seconds)
    return simulator.data
