"""Late and lost packets in the emulator and in sPyNNaker's firmware, over random networks.

Each network runs on a machine that is too fast for it and drops packets. The firmware's cores are
then given the packets that the emulator's handled, each in the same tick.
"""

import argparse
import sys
import tempfile
from collections import Counter
from itertools import islice
from pathlib import Path

import neurochip as nc
from neurochip.chips.spinnaker.vendor.conformance import conformance_networks
from neurochip.ladder.identity import identity

TESTS = Path(__file__).parents[1] / "tests"
sys.path += [str(TESTS), str(TESTS / "chips/spinnaker/vendor")]
from test_late_packets import on_firmware, overloaded  # noqa: E402

BATCH = 16


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    # The list of packets is for one stretch in which nothing changes, and no synapse rewires.
    cases = (
        (network, own)
        for network, own in conformance_networks(options.count, options.seed)
        if len(network.epochs()) == 1 and not any(x.rewiring for x in network.projections)
    )
    totals = Counter[str]()
    while programs := [nc.compile(network, **own) for network, own in islice(cases, BATCH)]:
        with tempfile.TemporaryDirectory() as folder:
            runs = on_firmware(Path(folder), [(x, overloaded(x)) for x in programs])
        for program, (ours, _, theirs) in zip(programs, runs, strict=True):
            found, counts = identity(ours, theirs), ours.imperfect.total
            totals.update(networks=1, compared=found.compared, differing=found.differing)
            totals.update(late=counts.late, lost=counts.lost)
            print(f"{program.network.name}: {counts}. {found}", flush=True)
    print(
        "{networks} networks with {late:,} late and {lost:,} lost packets: {differing:,} of "
        "{compared:,} values differ.".format_map(totals)
    )
    return 1 if totals["differing"] or not totals["compared"] else 0


if __name__ == "__main__":
    sys.exit(main())
