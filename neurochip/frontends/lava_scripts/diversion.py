"""Makes Lava importable, and puts our compiler and runtime in the place of its own."""

import contextlib
import importlib
import importlib.util
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest.mock import DEFAULT, patch

from neurochip.support.environments import lava_python

_WHERE = "import lava.magma as x; print(*x.__path__)"


def lava(module: str) -> Any:
    return importlib.import_module(f"lava.{module}")


def import_lava() -> None:
    """From this Python if it has Lava, and otherwise from the environment that `setup` makes."""
    if not (importlib.util.find_spec("lava") and importlib.util.find_spec("lava.magma")):
        found = subprocess.check_output([lava_python(), "-c", _WHERE], text=True)
        # Last, so that it adds only what this Python lacks.
        sys.path.append(str(Path(found.strip()).parents[1]))
    # Lava would choose how every process of the program is started.
    with patch("multiprocessing.set_start_method"):
        importlib.import_module("neurochip.chips.loihi.vendor.deployed.lava_compat")
        lava("magma.compiler.compiler")


@contextlib.contextmanager
def diverted(start: Callable[[list[Any]], Any]) -> Iterator[None]:
    """`start` is given the processes of each network that is run, and gives its runtime."""
    import_lava()

    def runtime(exe: Any, *_: Any, **__: Any) -> Any:
        return start(exe.process_list)

    with (
        patch.object(lava("magma.compiler.compiler").Compiler, "compile", _compile),
        patch.object(lava("magma.runtime.runtime"), "Runtime", runtime),
        patch.object(lava("magma.core.process.process"), "Runtime", runtime),
        # The chip is here, so no machine is asked for one.
        patch.multiple(lava("utils.loihi"), use_slurm_host=DEFAULT, use_ethernet_host=DEFAULT),
    ):
        yield


def _compile(_: Any, process: Any, run_cfg: Any) -> Any:
    """Only Lava's choice of models, which also opens hierarchical processes."""
    graphs, configs = lava("magma.compiler.compiler_graphs"), lava("magma.core.run_configs")
    if isinstance(run_cfg, configs.AbstractLoihiHWRunCfg):
        # The models for the chip itself are not public, and these are their stated equals.
        exceptions = run_cfg.exception_proc_model_map
        run_cfg = configs.Loihi2SimCfg(None, "fixed_pt", True, exceptions)
    processes = graphs.find_processes(process)
    for one in processes:
        if one.is_compiled:
            raise lava("magma.compiler.exceptions").ProcessAlreadyCompiled(one)
        one._is_compiled = True
    finder = graphs.ProcGroupDiGraphs
    with patch.object(finder, "_find_proc_models", _search_once(finder)):
        models = finder._map_proc_to_model(processes, run_cfg, [])
    for one, model in models.items():
        one._model_class = model
    leaves = sorted(models, key=lambda one: one.id)
    return lava("magma.compiler.executable").Executable(leaves, {}, [], [], [])


def _search_once(finder: Any) -> Callable[[Any], list[type]]:
    """Lava looks for the models of each process by running every file in the folder of its class.

    It can use what it finds there only in a package, so a script's neighbours are left alone.
    """
    search, found = finder._find_proc_models, dict[type, list[type]]()

    def models(proc: Any) -> list[type]:
        if type(proc) not in found:
            module = sys.modules[proc.__module__]
            own = finder._find_proc_models_in_module(proc, module)
            found[type(proc)] = search(proc) if module.__package__ else own
        return found[type(proc)]

    return models
