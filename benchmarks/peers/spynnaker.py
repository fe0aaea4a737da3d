"""sPyNNaker on its virtual board: its time to map a list of synapses, and its traffic."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

VIRTUAL_BOARD = """
[Machine]
version = 5
virtual_board = True
[Database]
create_database = False
"""


def spynnaker_mapping(size: int, pre: np.ndarray, post: np.ndarray) -> dict[str, float]:
    """CPU `seconds` to map and generate data, and the `links` that a spike crosses on average."""
    with tempfile.TemporaryDirectory() as home:
        Path(home, ".spynnaker.cfg").write_text(VIRTUAL_BOARD)
        np.savez(Path(home, "synapses.npz"), size=size, pre=pre, post=post)
        subprocess.run(
            [sys.executable, "-P", __file__],
            cwd=home,
            env=os.environ | {"HOME": home, "USERPROFILE": home},
            check=True,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        return json.loads(Path(home, "result.json").read_text())


def _map() -> None:
    import pyNN.spiNNaker as sim
    from spynnaker.pyNN.data import SpynnakerDataView as View

    stored = np.load("synapses.npz")
    size, pre = int(stored["size"]), stored["pre"]
    listed = np.column_stack([pre, stored["post"], np.full(pre.size, 0.01), np.ones(pre.size)])
    sim.setup(timestep=1.0, n_boards_required=1)
    cells = sim.Population(size, sim.IF_curr_exp(), additional_parameters={"n_synapse_cores": 0})
    sim.Projection(cells, cells, sim.FromListConnector(listed))
    start = time.process_time()
    sim.run(1.0)
    seconds = time.process_time() - start

    machine = View.get_machine()
    tables = {(table.x, table.y): table for table in View.get_uncompressed().routing_tables}
    crossings = 0
    for placement in View.iterate_placemements():
        if placement.vertex.app_vertex is not cells._vertex:
            continue
        key = View.get_routing_infos().get_single_key_from(placement.vertex)
        hops = [((placement.x, placement.y), [])]
        for chip, straight_on in hops:
            entries = tables[chip].multicast_routing_entries if chip in tables else ()
            links = next((e.link_ids for e in entries if key & e.mask == e.key), straight_on)
            hops += [(machine.xy_over_link(*chip, link), [link]) for link in links]
        crossings += (len(hops) - 1) * placement.vertex.vertex_slice.n_atoms
    sim.end()
    Path("result.json").write_text(json.dumps({"seconds": seconds, "links": crossings / size}))


if __name__ == "__main__":
    _map()
