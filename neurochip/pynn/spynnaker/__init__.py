"""This backend under sPyNNaker's conventions, for scripts that import `pyNN.spiNNaker`.

Each module has the classes whose meaning or defaults differ from PyNN's.
"""

import math
from typing import Any

from pyNN import common, space

from neurochip import pynn
from neurochip.pynn import control, simulator
from neurochip.pynn.spynnaker import connectors, extra_models, grids, models, structural
from neurochip.pynn.spynnaker.populations import Assembly, Population, PopulationView
from neurochip.pynn.spynnaker.projections import Projection


def setup(
    timestep: Any = None,
    min_delay: Any = "auto",
    max_delay: Any = None,
    database_socket_addresses: Any = None,
    time_scale_factor: float | None = None,
    *sizes: Any,
    **options: Any,
) -> int:
    """The machine grows as the network needs, so the options that size it are ignored."""
    dt: Any = {None: common.control.DEFAULT_TIMESTEP, "auto": 1.0}.get(timestep, timestep)
    min_delay = dt if min_delay in (None, "auto") else min_delay
    rank = control.setup(dt, min_delay, time_scale_factor=time_scale_factor, **options)
    state = simulator.state
    state.follow_spynnaker()
    # Unless it is told, sPyNNaker keeps real time at any step of up to 10 ms.
    state.live.slowdown = time_scale_factor or math.ceil(state.dt / 10)
    return rank


def reset(annotations: dict[str, Any] | None = None) -> None:
    """Random initial values and parameters are drawn again, and random sources start over."""
    state = simulator.state
    ran = state.running
    _note_lost_spikes(state)
    control.reset(annotations)
    with state.unprompted():
        for population in state.populations if ran else ():
            if isinstance(population, Population):
                population.draw_again()


def _note_lost_spikes(state: simulator.State) -> None:
    """A neuron core stamps spikes with its steps modulo 16, and a reset does not restart them."""
    senders = (side.population for each in state.projections for side in each.pre_sides)
    # With learning, sPyNNaker loads the cores anew.
    reloaded = any(each.learns for each in state.projections)
    if state.step % 16 and not reloaded and any(cells.receptor_types for cells in senders):
        message = (
            f"It comes after {state.step} steps. Given this script, sPyNNaker's firmware then "
            "takes the neurons' spikes for late ones, and may drop them. Our deployment does not."
        )
        state.note("vendor-defect", "a reset", message, "Reset after a multiple of 16 steps.")


def name() -> str:
    return simulator.name


def get_machine() -> None:
    """Scripts call this to have a board booted early. There is none."""


def set_number_of_synapse_cores(neuron_type: Any, n_synapse_cores: int | None) -> None:
    """The mapper grants this as far as it changes no result."""
    neuron_type.set_model_n_synapse_cores(n_synapse_cores)


def set_allow_delay_extensions(neuron_type: type, allow_delay_extensions: bool) -> None:
    """The mapper adds delay cores where they are needed, which changes no result."""


_GEOMETRY = "Cuboid Grid2D Grid3D Line RandomStructure Sphere distance"
_OWN = {
    "extra_models": extra_models,
    "create": common.build_create(Population),
    "connect": common.build_connect(Projection, pynn.FixedProbabilityConnector, pynn.StaticSynapse),
    **connectors.CONNECTORS,
    **{name: getattr(space, name) for name in _GEOMETRY.split()},
    **{name: getattr(models, name) for name in models.__all__},
    **{name: getattr(structural, name) for name in structural.__all__},
    **{name: getattr(grids, name) for name in grids.__all__},
}

__all__ = [
    "Assembly",
    "Population",
    "PopulationView",
    "Projection",
    "get_machine",
    "name",
    "reset",
    "set_allow_delay_extensions",
    "set_number_of_synapse_cores",
    "setup",
]
_INHERITED = {name: getattr(pynn, name) for name in pynn.__all__ if name not in __all__}
globals().update(_INHERITED | _OWN)
__all__ += [*(_INHERITED | _OWN)]
