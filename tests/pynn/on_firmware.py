"""Runs an unedited script on the real sPyNNaker: `on_firmware.py SCRIPT [ARGUMENTS]`.

The board is virtual, and the firmware machine runs its cores. As on a real board, the cores
generate the synapses of rules, and `Projection.get` reads them back.
"""

import runpy
import sqlite3
import sys
from functools import partial
from pathlib import Path


def prepare():
    import spynnaker.pyNN
    from spinn_utilities import config_holder
    from spynnaker.pyNN.models import projection
    from spynnaker.pyNN.models.neural_projections import synapse_information

    from neurochip.chips.spinnaker.vendor import firmware
    from neurochip.chips.spinnaker.vendor.firmware import __main__ as child
    from neurochip.chips.spinnaker.vendor.firmware.host import FirmwareSimulator

    sys.addaudithook(child._refuse_sockets)
    config_holder._user_cfg = lambda: str(Path(firmware.__file__).with_name("virtual.cfg"))
    sqlite3.connect = partial(sqlite3.connect, factory=child._ScratchDatabase)
    spynnaker.pyNN.SpiNNaker = FirmwareSimulator
    # These two modules ask only whether the board is virtual.
    projection.get_config_bool = synapse_information.get_config_bool = lambda *_: False


if __name__ == "__main__":
    prepare()
    sys.argv = sys.argv[1:]
    sys.path.insert(0, str(Path(sys.argv[0]).parent))
    runpy.run_path(sys.argv[0], run_name="__main__")
