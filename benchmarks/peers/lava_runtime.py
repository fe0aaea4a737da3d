"""Runs a script in Lava's own runtime: python -m benchmarks.peers.lava_runtime SCRIPT [WORD ...]"""

import multiprocessing
import runpy
import sys

from neurochip.frontends.lava_scripts.diversion import import_lava

if __name__ == "__main__":
    multiprocessing.set_start_method("fork")
    import_lava()
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name="__main__")
