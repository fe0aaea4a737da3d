"""What a stored result says about the network that it came from."""

from dataclasses import replace
from typing import Any

from neurochip import __version__
from neurochip.model.network import Network
from neurochip.model.parts import Population, Projection
from neurochip.model.recording import Recording
from neurochip.model.synapse_equations import SynapseEquations
from neurochip.model.timeline import Change


def seeds_of(network: Network) -> dict[str, int]:
    """The network's own seed, and that of each part that has one."""
    seeds = {"network": int(network.seed)}
    for part in (*network.parts(), *(x.part for x in network.timeline if isinstance(x, Change))):
        seeded = getattr(part, "synapses", None) or getattr(part, "hints", part)
        if (seed := getattr(seeded, "seed", None)) is not None:
            seeds.setdefault(str(part), int(seed))
    return seeds


def add_provenance(recording: Recording, network: Network) -> Recording:
    return replace(recording, seeds=seeds_of(network), units=_units(network))


def stamp_of(network: Network) -> dict[str, Any]:
    """The same for the manifest of a recording that a deployed script writes."""
    return {"neurochip": __version__, "seeds": seeds_of(network), "units": _units(network)}


def _units(network: Network) -> dict[str, dict[str, str]]:
    added = [event.part for event in network.timeline if isinstance(event, Change)]
    parts = *network.parts(), *added
    cells = {part.label: part.cell for part in parts if isinstance(part, Population)}
    units = {label: dict(cell.variables) for label, cell in cells.items() if cell.variables}
    for part in (part for part in parts if isinstance(part, Projection)):
        if isinstance(model := part.dynamics, SynapseEquations):
            system = model.between(cells[part.pre], cells[part.post], part.receptor).system
            units[part.label] = {name: own.unit for name, own in system.variables.items()}
            # The name under which its weights are recorded, if they change.
            if model.weight in system.variables:
                units[part.label].setdefault("weight", system.variables[model.weight].unit)
    return units
