"""Estimates of time and energy on Loihi's fabric."""

from collections.abc import Sequence

import numpy as np

from neurochip.mapper.graph import Graph
from neurochip.mapper.mapping import CorePlan, cells_on
from neurochip.mapper.workload import CorePrices, Workload
from neurochip.support.arrays import Array

SOURCES: tuple[str, ...] = (
    "Time and energy: Loihi 1's pre-silicon figures for each operation (Davies et al. 2018, "
    "Table 2, second-hand). They stand in for other chips, for which none were found.",
    "Static power, the host and the slower links between chips are left out.",
)
# A barrier ends each step, so a busy step takes longer and no packet is late.
QUEUED_PACKETS: int | None = None

# Seconds and joules. Hops are in the order of the machine's directions.
_NEURON, _EVENT = (8.4e-9, 81e-12), (3.5e-9, 23.6e-12)
_LEARNING, _PACKET = (6.1e-9, 120e-12), (2.1e-9, 1.7e-12)
_HOPS = np.array([(4.1e-9, 3.0e-12), (6.5e-9, 4.0e-12)] * 2)


def prices(cores: Sequence[CorePlan], graph: Graph) -> CorePrices:
    cells = np.array([cells_on(core, graph) for core in cores])
    others = 0, _PACKET[0], 0, _EVENT[0], _EVENT[0] + _LEARNING[0]
    return CorePrices(cells * _NEURON[0], *(np.full(cells.size, price) for price in others))


def link_seconds(directions: Array) -> Array:
    return _HOPS[directions, 0]


def barrier_seconds(routers: int) -> float:
    """From 113 ns for one tile to 465 ns for 32, and assumed to go on with the mesh's width."""
    return 113e-9 + 352e-9 * (max(routers, 1) ** 0.5 - 1) / (32**0.5 - 1)


def energy(running: Workload) -> dict[str, float]:
    def total(field: str) -> float:
        return float(sum(getattr(work, field) for work in running.work))

    hops = float(running.link_packets @ _HOPS[running.link_directions, 1])
    return {
        "neurons": total("neurons") * 1000 / running.dt * _NEURON[1],
        "synapses": total("events") * _EVENT[1] + total("learning") * _LEARNING[1],
        "routers": total("packets") * _PACKET[1] + hops,
    }
