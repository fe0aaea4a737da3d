"""Estimates of time and energy on SpiNNaker."""

import math

import numpy as np

from neurochip.chips.spinnaker.fabric.chores import prices as prices
from neurochip.mapper.workload import Workload
from neurochip.support.arrays import Array

SOURCES: tuple[str, ...] = (
    "Core time: cycles counted in sPyNNaker 7.4.1's binaries under CPU emulation, at 200 MHz and "
    "with no wait for memory. No board has confirmed them.",
    "Cells from equations: instructions estimated from their code, by a fit to compiled cells.",
    "Links: assumed to carry 6 million packets a second, the HBP guidebook's peak for a core.",
    "Energy: the figures in sPyNNaker 7.4.1's energy report for boards, frames, cores and routers.",
)
# Cores follow a timer. What comes too late for a step, or finds the queue full, is at risk.
QUEUED_PACKETS = 256

_CHIPS_ON_A_BOARD, _BOARDS_IN_A_FRAME = 48, 24
_BOARD_WATTS, _BOX_WATTS, _FRAME_WATTS, _CORE_WATTS = 26.84, 5.04, 154.16, 0.034
_ROUTER_JOULES = 1e-9


def link_seconds(directions: Array) -> Array:
    return np.full(directions.size, 1 / 6e6)


def barrier_seconds(routers: int) -> float:
    return 0.0


def energy(running: Workload) -> dict[str, float]:
    boards = math.ceil(running.chips / _CHIPS_ON_A_BOARD)
    housing = _FRAME_WATTS * math.ceil(boards / _BOARDS_IN_A_FRAME) if boards > 1 else _BOX_WATTS
    # A synapse core polls for packets, and never sleeps.
    polls = np.array([work.role == "synapse" for work in running.work], bool)
    awake = np.where(polls, running.seconds, running.computing).sum()
    routed = running.link_packets.sum() + sum(work.spikes for work in running.work)
    return {
        "idle boards": boards * _BOARD_WATTS * running.seconds,
        "power supply and cooling": housing * running.seconds,
        "cores": float(awake * _CORE_WATTS),
        "routers": float(routed * _ROUTER_JOULES),
    }
