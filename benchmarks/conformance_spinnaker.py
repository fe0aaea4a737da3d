"""The emulator against sPyNNaker's released firmware, bit for bit, over random networks."""

import argparse
import sys
import time
from itertools import islice

import neurochip as nc
from neurochip.chips.spinnaker.vendor.conformance import conformance_networks
from neurochip.chips.spinnaker.vendor.running import run_firmware
from neurochip.engines.deployment import measure_pace
from neurochip.ladder.identity import identity

BATCH = 16


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=400)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    cases, began = conformance_networks(options.count, options.seed), time.monotonic()
    totals = dict.fromkeys(("compared", "spikes", "differing"), 0)
    while programs := [nc.compile(network, **own) for network, own in islice(cases, BATCH)]:
        recordings = run_firmware(programs, paces=[*map(measure_pace, programs)])
        for program, found in zip(programs, recordings, strict=True):
            result = identity(nc.run(program), found)
            totals = {name: total + result.total(name) for name, total in totals.items()}
            print(f"{program.network.name}, dt {program.network.dt:g} ms. {result}", flush=True)
    print(
        f"{options.count} networks in {time.monotonic() - began:.0f} s: {totals['compared']:,} "
        f"values with {totals['spikes']:,} spikes, of which {totals['differing']:,} values differ."
    )
    return 1 if totals["differing"] or not totals["compared"] else 0


if __name__ == "__main__":
    sys.exit(main())
