"""Nengo's own tests of ensembles, connections, probes and networks, on our simulator.

    python benchmarks/nengo_suite.py [--target loihi2] [--json] [-- PYTEST ARGUMENTS]

Nengo's plug-in needs an older pytest, which is installed once into the cache.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

from platformdirs import user_cache_path

from neurochip.support.environments import make_environment

INSTALLS = [
    ["pytest==7.4.4"],
    ["--no-deps", "pytest-allclose==1.0.0", "pytest-plt==1.1.1", "pytest-rng==1.0.0"],
]
PLUGINS = ["pytest_nengo", "pytest_allclose.plugin", "pytest_plt.plugin", "pytest_rng.plugin"]
SUITES = ["tests.test_ensemble", "tests.test_connection", "tests.test_probe", "networks.tests"]
# The first pattern that a failure's message matches gives its reason.
REASONS = {
    r"neurons are (\w+)": "refused: {} neurons",
    r"cannot probe": "refused: a state that a chip lacks",
    r"Refusal": "refused: other",
    r"^assert|^AssertionError": "a value outside the test's tolerance",
    r"DID NOT (RAISE|WARN)|Regex pattern": "another error or warning than Nengo's",
}


def simulator(request):
    import neurochip.nengo

    return partial(neurochip.nengo.Simulator, target=os.environ["NENGO_SUITE_TARGET"])


def outcomes(target, extra):
    python = make_environment("old_pytest", INSTALLS, user_cache_path("neurochip-tests"))
    where = [python, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))"]
    packages = subprocess.run(where, check=True, capture_output=True, text=True).stdout.strip()
    here = Path(__file__).resolve().parent
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "pytest.ini").write_text(
            "[pytest]\nnengo_simloader = benchmarks.nengo_suite.simulator\n"
        )
        command = [sys.executable, "-m", "pytest", "-q", "--tb=line", "--junitxml=result.xml"]
        command += ["-c", "pytest.ini", "-p", "no:cacheprovider", *(f"-p{x}" for x in PLUGINS)]
        command += ["--pyargs", *(f"nengo.{suite}" for suite in SUITES), *extra]
        variables = {
            "PYTHONPATH": os.pathsep.join([packages, str(here.parent)]),
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "NENGO_SUITE_TARGET": target,
        }
        run = subprocess.run(command, cwd=folder, env=os.environ | variables, stdout=sys.stderr)
        if run.returncode not in (0, 1):
            sys.exit(f"pytest ended with status {run.returncode}")
        for case in ElementTree.parse(Path(folder, "result.xml")).iter("testcase"):
            name = f"{case.get('classname').rpartition('.')[2]}::{case.get('name')}"
            faults = [x for x in case if x.tag in ("failure", "error", "skipped")]
            yield name, reason_of(faults[0]) if faults else "passed"


def reason_of(fault):
    if fault.tag == "skipped":
        return "skipped"
    for pattern, reason in REASONS.items():
        if found := re.search(pattern, fault.get("message", "")):
            return reason.format(*found.groups())
    return fault.get("message", "").splitlines()[0][:100]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="spinnaker")
    parser.add_argument("--json", action="store_true", help="give every test's name, by reason")
    parser.add_argument("extra", nargs="*", help="for pytest")
    options, by_reason = parser.parse_args(), defaultdict(list)
    for name, reason in outcomes(options.target, options.extra):
        by_reason[reason].append(name)
    if options.json:
        print(json.dumps(by_reason, indent=1))
        return
    skipped, passed = by_reason.pop("skipped", []), by_reason.pop("passed", [])
    ran = len(passed) + sum(map(len, by_reason.values()))
    print(f"{len(passed)} of {ran} pass ({len(passed) / ran:.0%}); Nengo skips {len(skipped)}.")
    for reason, names in sorted(by_reason.items(), key=lambda item: -len(item[1])):
        print(f"\n{len(names)}: {reason}", *names, sep="\n    ")


if __name__ == "__main__":
    main()
