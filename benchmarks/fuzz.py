"""Fuzz readers for so many CPU minutes each, and print the inputs tried and failures by kind.

python benchmarks/fuzz.py program nir --minutes 10
python benchmarks/fuzz.py nir --only 123 --keep found    # one input again, to look at it
"""

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from fuzzed_readers import READERS
from fuzzing import PASSES, fuzz

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("readers", nargs="+", choices=[*READERS, "all"])
parser.add_argument("--minutes", type=float, default=10)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--only", type=int, help="the number of one input")
parser.add_argument("--keep", type=Path, help="a folder, in which the last input stays")
options = parser.parse_args()
one = {} if options.only is None else {"first": options.only, "inputs": 1}
failed = False
for name in READERS if "all" in options.readers else options.readers:
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(exist_ok=True)
        counts, examples = fuzz(
            name, folder, seed=options.seed, seconds=60 * options.minutes, **one
        )
    passed = ", ".join(f"{counts[outcome]} {outcome}" for outcome in PASSES)
    failures = {outcome: n for outcome, n in counts.most_common() if outcome not in PASSES}
    print(f"{name}: {counts.total()} inputs, {passed}, {sum(failures.values())} failed", flush=True)
    for outcome, n in failures.items():
        print(f"  {n} x {outcome}, first in input {examples[outcome]}", flush=True)
    failed |= bool(failures)
sys.exit(failed)
