import gc
import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings
from platformdirs import user_cache_path

from neurochip.support.environments import setup_lava

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

PUBLISHED = {
    "nir": "github.com/neuromorphs/NIR, under paper/",
    "lava-dl": "github.com/lava-nc/lava-dl",
    "reading": "github.com/CompCogNeuro/sims",
    "spoken_digits": "github.com/Jakobovski/free-spoken-digit-dataset",
}


@pytest.fixture(scope="session", autouse=True)
def _ctrl_c():
    """A background job starts with Ctrl-C ignored, and some tests press it."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="module", autouse=True)
def _quick_collections():
    """Brian2 collects garbage before every run, and would search every module and kernel."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def test_data():
    """Finds a public data file under NEUROCHIP_TEST_DATA."""

    def find(name):
        if not (folder := os.environ.get("NEUROCHIP_TEST_DATA")):
            source = PUBLISHED.get(name.split("/")[0])
            where = f"published at {source}" if source else "like what benchmarks/exports.py makes"
            pytest.skip(f"NEUROCHIP_TEST_DATA is not set; {name} is {where}")
        path = Path(folder) / name
        assert path.exists(), f"{path} is missing"
        return path

    return find


@pytest.fixture(scope="session")
def environments():
    """Where the tests keep the environments that they make, from one run to the next."""
    return user_cache_path("neurochip-tests")


@pytest.fixture
def lava(environments, monkeypatch):
    python = setup_lava(environments)
    monkeypatch.setenv("NEUROCHIP_LAVA_PYTHON", str(python))
    return python
