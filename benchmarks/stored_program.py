"""From starting Python to the first step of a stored `cortex`: the median of three, caches warm.

python -m benchmarks.stored_program FILE.nchip [SCALE]

The file is compiled first, unless it exists.
"""

import sys
from pathlib import Path

from benchmarks.jobs import measured

FIRST_STEP = "import sys, neurochip as nc; p = nc.load(sys.argv[1]); nc.run(p, p.network.dt)"


if __name__ == "__main__":
    path, scale = str(Path(sys.argv[1]).resolve()), (*sys.argv[2:], "1")[0]
    if not Path(path).exists():
        command = ["-m", "neurochip", "compile", "cortex", "--set", f"scale={scale}", "-o", path]
        print("{:6.2f} s, {:6.2f} s of CPU  compile and save".format(*measured(command)))
    _, *runs = (measured(["-c", FIRST_STEP, path]) for _ in range(4))
    print("{:6.2f} s, {:6.2f} s of CPU  first step".format(*sorted(runs)[1]))
    print(f"{Path(path).stat().st_size / 1e9:6.2f} GB")
