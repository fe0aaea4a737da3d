"""What a user reaches from the manual is documented and typed, and no name means two classes."""

import ast
import dataclasses
import importlib
import inspect
import re
import typing
from collections import defaultdict
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

import neurochip as nc
from neurochip.support.arrays import Array, Values

PACKAGE = Path(nc.__file__).parent
ROOT = Path(__file__).parents[1]
MANUAL = "\n".join(x.read_text("utf-8") for x in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")])
PACKAGES = "analysis", "comparison", "leabra", "compiler", "mapper", "nengo", "zoo.experiment"
# The manual shows these too, and no package exports them.
SHOWN = (
    "analysis.readout_cells.ReadoutCells",
    "analysis.readouts.correlation",
    "analysis.readouts.filtered_states",
    "analysis.readouts.fit_ridge",
    "model.recording.Spikes",
    "model.recording.Trace",
    "zoo.laminar.circuit.circuit",
    "zoo.laminar.circuit.laminar",
    "zoo.liquid.sound.mel_decibels",
    "zoo.liquid.teaching.trained",
    "zoo.nef.selection.sequence",
    "zoo.neurons.references.Channels",
)


def exports_of(package):
    """Without an `__all__`, the functions and classes that the package imports."""
    names = vars(importlib.import_module(f"neurochip.{package}"))
    return names.get("__all__") or [name for name, item in names.items() if callable(item)]


PUBLIC = [*nc.__all__, *(f"{x}.{name}" for x in PACKAGES for name in exports_of(x)), *SHOWN]
# An experiment hands its own figures whatever it likes.
UNTYPED = {"Outcome has Any as the type of data", "Scores.data returns Any"}
# Scripts ask `sim` for these, so pynn/ has them once for PyNN and once for sPyNNaker.
PYNN_NAMES = {"Assembly", "Population", "PopulationView", "Projection"}
PYNN_NAMES |= {"ACSource", "DCSource", "NoisyCurrentSource", "StepCurrentSource"}
PYNN_NAMES |= {"IF_cond_exp", "IF_curr_alpha", "IF_curr_delta", "IF_curr_exp", "Izhikevich"}
PYNN_NAMES |= {"ATRLIF", "IFCurrExpCa2Adaptive", "SpikeSourceArray", "SpikeSourcePoisson"}
PYNN_NAMES |= {"LIF", "STDPMechanism", "StaticSynapse", "Vogels2011Rule"}


def holds_any(annotation):
    if isinstance(annotation, str | typing.ForwardRef):
        return bool(re.search(r"\bAny\b", str(annotation)))
    if isinstance(annotation, list):
        return any(map(holds_any, annotation))
    # An array's shape and type are left open in NumPy's own way.
    if getattr(typing.get_origin(annotation), "__module__", "").startswith("numpy"):
        return False
    return annotation is Any or any(map(holds_any, typing.get_args(annotation)))


def is_array_field(kind, name):
    """Whether it is declared as `Values`, which takes what NumPy does and then holds an array."""
    for owner in kind.__mro__:
        if name in vars(owner).get("__annotations__", ()):
            written = re.search(rf"^ +{name}: ([^=\n]+)", own_source(owner), re.MULTILINE)[1]
            return "Values" in written and "Any" not in written
    return False


def own_source(kind):
    return inspect.getsource(kind).replace(kind.__doc__, "")


def parameters_of(item):
    """By name, each parameter's annotation."""
    if isinstance(item, type) and not (dataclasses.is_dataclass(item) or issubclass(item, tuple)):
        if not inspect.isfunction(item.__init__) or getattr(item, "_is_protocol", False):
            return dict(vars(item).get("__annotations__", {}))
        item = item.__init__
    given = inspect.signature(item).parameters
    return {
        x: own.annotation for x, own in given.items() if x not in ("self", "cls") and x[0] != "_"
    }


def faults_of(item):
    text = item.__doc__ or ""
    # A dataclass or a named tuple without a docstring gets its signature as one.
    if not text.strip() or text.startswith(f"{item.__name__}("):
        yield "has no docstring"
        return
    is_class = isinstance(item, type)
    if is_class and inspect.isfunction(item.__init__):
        text += f"\n{item.__init__.__doc__}"
    for name, annotation in parameters_of(item).items():
        if not re.search(rf"^ +(\*{{0,2}}\w+, )*\*{{0,2}}{name}(, \w+)*:|`{name}`", text, re.M):
            yield f"does not describe {name}"
        if annotation is inspect.Parameter.empty:
            yield f"has no type for {name}"
        if holds_any(annotation) and not (is_class and is_array_field(item, name)):
            yield f"has Any as the type of {name}"
    if not is_class and holds_any(inspect.signature(item).return_annotation):
        yield "returns Any"


def shown_methods(kind):
    """Those that the manual calls or reads, by their name alone."""
    for name in dir(kind):
        member = inspect.getattr_static(kind, name)
        is_read = isinstance(member, property | cached_property)
        for wrapped in ("fget", "func", "__func__"):
            member = getattr(member, wrapped, member)
        ours = inspect.isfunction(member) and member.__module__.startswith(("neurochip", __name__))
        if (
            ours
            and name[0] != "_"
            and re.search(rf"\.{name}\b" if is_read else rf"[.`]{name}\(", MANUAL)
        ):
            yield member


def all_faults(item):
    members = [item, *(shown_methods(item) if isinstance(item, type) else ())]
    return [f"{x.__qualname__} {fault}" for x in members for fault in faults_of(x)]


@pytest.mark.parametrize("path", PUBLIC)
def test_a_public_name_is_documented_and_typed(path):
    if path.startswith("nengo."):
        pytest.importorskip("nengo")
    module, _, name = f"neurochip.{path}".rpartition(".")
    item = getattr(importlib.import_module(module), name)
    assert inspect.isfunction(item) or inspect.isclass(item)
    assert [fault for fault in all_faults(item) if fault not in UNTYPED] == []


def bare(rate: float) -> None:
    pass


def vague(rate: Values, steps: Array, *, cut, **options: "list[Any]") -> dict[str, Any]:
    """The rate is mentioned, and only `steps`, `cut` and `options` are described."""


@dataclasses.dataclass
class Bare:
    rate: float


@dataclasses.dataclass
class Vague:
    """It has a `rate` and a `cell`."""

    rate: Values
    cell: Any
    size: int

    def spikes(self) -> int:
        return 0

    def unknown_to_the_manual(self) -> int:
        return 0


def test_each_kind_of_fault_is_found():
    assert [fault for item in (bare, vague, Bare, Vague) for fault in all_faults(item)] == [
        "bare has no docstring",
        "vague does not describe rate",
        "vague has Any as the type of rate",
        "vague has no type for cut",
        "vague has Any as the type of options",
        "vague returns Any",
        "Bare has no docstring",
        "Vague has Any as the type of cell",
        "Vague does not describe size",
        "Vague.spikes has no docstring",
    ]


def names_of_several_classes(package):
    files = defaultdict(list)
    for path in sorted(package.rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ClassDef):
                place = path.relative_to(package)
                if not (place.parts[0] == "pynn" and node.name in PYNN_NAMES):
                    files[node.name].append(place.as_posix())
    return {name: places for name, places in files.items() if len(places) > 1}


def test_no_name_stands_for_two_classes():
    assert names_of_several_classes(PACKAGE) == {}


def test_a_name_of_two_classes_is_found(tmp_path):
    (tmp_path / "pynn").mkdir()
    for path in ("cells.py", "pynn/cells.py"):
        (tmp_path / path).write_text("class Rule: ...\nclass Population: ...\n")
    assert names_of_several_classes(tmp_path) == {"Rule": ["cells.py", "pynn/cells.py"]}
