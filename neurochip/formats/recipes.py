"""Recipes: TOML files that name a model, how to compile it, and the resources that it takes."""

import contextlib
import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w
from pydantic import NonNegativeInt, PositiveInt

from neurochip import __version__
from neurochip.compiler.circuit import EVERY_PART
from neurochip.compiler.program import Program
from neurochip.compiler.quantizer import COMPENSATE
from neurochip.compiler.registry import target_names
from neurochip.compiler.targets import load_target
from neurochip.formats.archive import FilePath, check_header, read_archive, reading, write_archive
from neurochip.model.adjustments import Adjustment
from neurochip.model.target import Target
from neurochip.support.arrays import Array
from neurochip.support.errors import ModelError, NeurochipError, unknown
from neurochip.support.files import atomic_write
from neurochip.support.toml_tables import Table, read_toml, validated

VERSION, _ARRAYS_VERSION = 3, 1
# The checksum covers what was measured. The rest is the user's to edit.
_SEALED = "scales", "tuning", "resources"
_NOTE = "# To edit [scales], [tuning] or [resources], delete the line `checksum`.\n"


class Resources(Table):
    neurons: int
    synapses: int
    cores: int
    chips: int

    @classmethod
    def of(cls, program: Program) -> "Resources":
        last = program.quantized.circuits[-1]
        return cls(
            neurons=sum(node.size for node in program.graph.nodes),
            synapses=sum(pathway.stats.count for pathway in last.pathways.values()),
            cores=len(program.mapping.cores),
            chips=len({core.chip for core in program.mapping.cores}),
        )


class Recipe(Table):
    """`model` is a built-in name, which takes `parameters`, or a path relative to the recipe."""

    format: str = "neurochip recipe"
    version: int = VERSION
    neurochip: str | None = None
    checksum: str | None = None
    model: str
    target: str
    seed: NonNegativeInt | None = None
    approximate: list[str] | None = None
    allow: list[str] | None = None
    pool: PositiveInt | None = None
    neurons_per_core: PositiveInt | None = None
    synapse_cores: NonNegativeInt | None = None
    machine: str | int | None = None
    placer: str | None = None
    parameters: dict[str, Any] = {}
    scales: dict[str, dict[str, int]] | str | None = None
    # As written, each is a table of settings. An array is named by its key in the file `arrays`.
    tuning: dict[str, Any] = {}
    arrays: str | None = None
    resources: Resources | None = None

    @property
    def options(self) -> dict[str, Any]:
        """Those of `compile`, and the approximations and tuning that come before it."""
        names = {"target", "allow", "pool", "neurons_per_core", "machine", "placer", "scales"}
        given = self.model_dump(include={*names, "synapse_cores", "approximate"}, exclude_none=True)
        return given | ({"tuning": self.tuning} if self.tuning else {})

    def over(self, own: Mapping[str, Any]) -> dict[str, Any]:
        """Its options, on top of those that its model asks for."""
        options = {**own, **self.options}
        scales = options.get("scales") or {}
        # Version 1 is of a compiler that made up for nothing, as the vendor's scales still do.
        if self.version == 1 and isinstance(scales, Mapping) and not _is_compiled(self):
            general = {COMPENSATE: 0, **scales.get(EVERY_PART, {})}
            options["scales"] = {**scales, EVERY_PART: general}
        return options


def _is_compiled(recipe: Recipe) -> bool:
    return Path(recipe.model).suffix.lower() == ".nchip"


def load_recipe(path: FilePath) -> Recipe:
    with reading(path, "recipe"):
        table = read_toml(path, "recipe")
        check_header({"format": "neurochip recipe", "version": VERSION} | table, "recipe", VERSION)
        recipe = validated(Recipe, table, "the recipe")
        if recipe.checksum not in (None, _checksum(table)):
            cause = "Its scales, tuning or resources were cut short or changed."
            remedy = "If you edited them, delete the line `checksum`. Otherwise tune again."
            raise ModelError("the recipe does not match its checksum", cause, remedy)
        arrays: dict[str, Array] = {}
        if recipe.arrays:
            beside = Path(path).parent / recipe.arrays
            with read_archive(beside, "tuning", _ARRAYS_VERSION) as (_, stored):
                arrays = dict(stored)
        tuning = {label: _adjustment(label, own, arrays) for label, own in recipe.tuning.items()}
    files = {
        name: str(Path(path).parent / str(value))
        for name, value in (("target", recipe.target), ("machine", recipe.machine))
        if str(value).lower().endswith(".toml")
    }
    # Before version 3, no target built its cells from stock ones.
    if recipe.version < 3 and recipe.target in target_names() and not _is_compiled(recipe):
        files["target"] = load_target(recipe.target).unbuilt or recipe.target
    return recipe.model_copy(update={**files, "tuning": tuning})


def _checksum(table: Mapping[str, Any]) -> str:
    """Of values, so that comments, order, spacing and line ends do not count."""
    text = json.dumps([table.get(name) for name in _SEALED], sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _adjustment(label: str, table: Any, arrays: Mapping[str, Array]) -> Adjustment:
    headline = f"the tuning of {label!r} is not valid"
    if not isinstance(table, dict):
        raise ModelError(headline, f"It is {table!r:.60}.", "Give a table of settings.")
    names = {item.name: item.metadata["axes"] for item in fields(Adjustment)}
    settings = dict(table)
    for name, value in table.items():
        if name not in names:
            raise unknown(f"setting in the tuning of {label!r}:", name, names)
        if names[name] and isinstance(value, str):
            if value not in arrays:
                cause = f"Its {name} are not among the recipe's arrays."
                raise ModelError(headline, cause, "Keep the two files together, or tune again.")
            settings[name] = arrays[value]
    return Adjustment(**settings)


def save_recipe(
    path: FilePath,
    model: FilePath,
    parameters: Mapping[str, Any],
    options: Mapping[str, Any],
    resources: Resources,
) -> None:
    """`options` are those of a `Recipe`. A `model` that is a recipe gives way to its own."""
    path, model, seed = Path(path), Path(model), parameters.get("seed")
    if model.suffix.lower() == ".toml":
        inner = load_recipe(model)
        own, seed = Path(inner.model), inner.seed if seed is None else seed
        model, parameters = (
            model.parent / own if own.suffix else own,
            {**inner.parameters, **parameters},
        )
    target = options["target"]
    if isinstance(target, Target) and target not in map(load_target, target_names()):
        remedy = "Tune with the path of the chip's description as the target."
        raise ModelError(f"cannot write {path}", "A recipe names its target.", remedy)
    given = {
        **options,
        "model": model,
        "target": target.name if isinstance(target, Target) else target,
    }
    for name in ("model", "target", "machine"):
        if Path(str(given.get(name))).suffix:
            given[name] = _from(path.parent, Path(given[name]))
        elif isinstance(given.get(name), Path):
            given[name] = str(given[name])
    allow, arrays = given.get("allow") or (), {}
    given["allow"] = [allow] if isinstance(allow, str) else list(allow)

    def stored(value: Any) -> Any:
        if not np.ndim(value):
            return np.asarray(value).item()
        # By its content, so that a recipe can never take up the arrays of another.
        arrays[key := hashlib.sha256(value.tobytes()).hexdigest()[:12]] = value
        return key

    given["tuning"] = {
        label: {name: stored(value) for name, value in own.settings.items()}
        for label, own in given.get("tuning", {}).items()
    }
    beside = path.with_suffix(".tuning.npz")
    parameters = {name: value for name, value in parameters.items() if name != "seed"}
    given |= {
        "seed": seed,
        "parameters": parameters,
        "resources": resources,
        "arrays": arrays and beside.name,
    }
    kept = {k: x for k, x in given.items() if k in Recipe.model_fields and (x or x == 0)}
    table = validated(Recipe, kept, "the recipe").model_dump(exclude_unset=True)
    header = {"format": "neurochip recipe", "version": VERSION, "neurochip": __version__}
    text = _NOTE + tomli_w.dumps({**header, "checksum": _checksum(table), **table})
    if arrays:
        # Until the new recipe is in place, the earlier one still finds its arrays.
        write_archive(beside, "tuning", _ARRAYS_VERSION, {}, _arrays_of(path, beside) | arrays)
    with atomic_write(path) as file:
        file.write(text.encode())


def _arrays_of(recipe: Path, beside: Path) -> dict[str, Array]:
    with contextlib.suppress(NeurochipError, OSError, ValueError):
        text = recipe.read_text(encoding="utf-8")
        with read_archive(beside, "tuning", _ARRAYS_VERSION) as (_, stored):
            return {key: array for key, array in stored.items() if key in text}
    return {}


def _from(folder: Path, file: Path) -> str:
    file, folder = file.resolve(), folder.resolve()
    return (
        Path(os.path.relpath(file, folder)) if file.anchor == folder.anchor else file
    ).as_posix()
