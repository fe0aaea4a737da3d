"""Finding a target by its name, and the code of a target's chip family."""

import tomllib
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import cast

from neurochip.compiler.chip import Chip, Vendor
from neurochip.compiler.mechanisms import Restricted
from neurochip.compiler.quantizer import Quantizer
from neurochip.mapper.mapping import Fabric
from neurochip.model.target import Target
from neurochip.support.errors import Refusal, unknown
from neurochip.support.plugins import Plugins, folder_of

CHIPS = Plugins[Chip]("neurochip.chips", "chip", "CHIP")
_QUANTIZERS: dict[str, Quantizer] = {}


def target_names() -> list[str]:
    """One for each TOML file in a chip's folder."""
    return list(_descriptions(*CHIPS.packages.values()))


def named_target(name: str, others: Iterable[str] = ()) -> Target:
    """`others` are further choices, for the error."""
    for packages in (lambda: CHIPS.built_in, lambda: CHIPS.packages):
        if path := _descriptions(*packages().values()).get(name):
            return _read(path)
    raise unknown("target", name, [*target_names(), *others])


def chip_of(target: Target) -> Chip:
    return CHIPS[target.family]


def fabric_of(target: Target) -> Fabric:
    """A description keeps the cores and the routing of its base, whatever its arithmetic."""
    return chip_of(named_target(target.base) if target.base else target).fabric


def quantizer_of(target: Target) -> Quantizer:
    """The same object for equal targets, since the stages keep what they have built with it."""
    if (key := target.model_dump_json()) not in _QUANTIZERS:
        own = chip_of(target).quantizer(target)
        _QUANTIZERS[key] = cast("Quantizer", Restricted(own)) if target.switched_off else own
    return _QUANTIZERS[key]


def vendor_of(target: Target) -> Vendor:
    """Raises Refusal for a chip that nobody makes."""
    if target.base or not (vendor := chip_of(target).vendor):
        raise Refusal(
            f"the target {target.name} has no vendor's code and no board",
            "It is a model of a chip, so nothing can be deployed to it or verified against it.",
            "Run it on the engine emulator, or use the target spinnaker, loihi or loihi2.",
        )
    return vendor()


@cache
def _descriptions(*packages: str) -> dict[str, Path]:
    return {x.stem: x for package in packages for x in sorted(folder_of(package).glob("*.toml"))}


@cache
def _read(path: Path) -> Target:
    """With the key `like`, it holds only what differs from that target of its folder."""
    table = tomllib.loads(path.read_text(encoding="utf-8"))
    if like := table.pop("like", None):
        base = _read(path.with_stem(like)).model_dump()
        table = base | table | {"features": base["features"] | table.get("features", {})}
    return Target.model_validate(table)
