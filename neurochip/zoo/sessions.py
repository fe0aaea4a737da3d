"""A session that is compiled once, for experiments in which each run takes a copy."""

from dataclasses import replace

import neurochip as nc
from neurochip.compiler.rates.connections import rate_populations
from neurochip.zoo.experiment import Trial


def at_rest(trial: Trial, network: nc.Network) -> nc.Session:
    """Without the model's own stimuli, and ready for input to the units with an `input_range`."""
    session = trial.session(replace(network, currents=(), timeline=()))
    for part, cell in rate_populations(network):
        if cell.input_range:
            # The first current costs a change of the network, which the copies are thus spared.
            session.set_current(part.label, cell.input_range[1])
            session.set_current(part.label, 0.0)
    return session
