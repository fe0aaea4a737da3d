"""A Nengo model as an ordinary `Network`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import nengo

from neurochip.compiler.targets import load_target
from neurochip.model.network import Network
from neurochip.model.target import Target
from neurochip.model.timeline import Run
from neurochip.nengo.building import build
from neurochip.nengo.chip import ChipSession, SentSpikes
from neurochip.nengo.findings import of_losses
from neurochip.nengo.host import Host
from neurochip.nengo.originals import with_original
from neurochip.nengo.simulator import empty_model, longest_block, seed_of
from neurochip.support.defaults import DEFAULT_TARGET
from neurochip.support.errors import ModelError


def from_nengo(
    network: nengo.Network,
    duration: float = 1000.0,
    target: str | Target = DEFAULT_TARGET,
    *,
    dt: float = 1.0,
    seed: int | None = None,
    relays: bool | None = None,
    refractory: bool = True,
) -> Network:
    """Import a Nengo network, with its nodes' output as listed spikes.

    A closed loop is run on the emulator, and has the input that it got there.

    Args:
        network: It becomes the reference of a comparison.
        duration: How much input to compute, in ms.
        target: The chip that the weights are made for.
        dt: The step, in ms.
        seed: Seeds random processes, as that of `nengo.Simulator` does.
        relays: Forces or forbids relay cells. By default they are used where they are needed.
        refractory: False gives cells with no refractory period. On `loihi2` each is then one
            stock cell instead of three, and its spikes leave a step sooner.

    Raises:
        ModelError: It is no `nengo.Network`, or its seed or the step is not valid.
        Refusal: A part does not fit the target.
    """
    steps, model = Run(duration).steps(dt), empty_model(network, dt / 1000)
    built, chip = build(
        network, model, load_target(target), partial(ChipSession, target=target), relays, refractory
    )
    seed = seed_of(network, seed)
    host, sent = Host(built.plan, seed), SentSpikes(built.network)
    while host.step < steps:
        count = min(steps - host.step, longest_block(built.plan))
        host.advance(count, chip.run if built.plan.late else None)
        sent.add(count, *host.sent)
    made = sent.network()
    settings: dict[str, Any] = {"target": target, "made_for": target, "dt": dt, "seed": seed}
    settings |= {"relays": relays, "refractory": refractory, "network_seed": made.seed}
    require_unedited = _watch_for_edits(network)

    def judge(wanted: float | None, **options: Any) -> Any:
        from neurochip.nengo.comparing import compare

        require_unedited()
        return compare(
            network, duration=duration if wanted is None else wanted, **settings | options
        )

    findings = (*made.findings, *of_losses(host.losses(), model.dt))
    return with_original(replace(made, findings=findings), judge)


def _watch_for_edits(network: Any) -> Callable[[], None]:
    """Gives a check which raises once the Nengo network is no longer the one that it is now."""

    def contents() -> list[Any]:
        parts = [network, *network.all_objects]
        names = [[x for x in getattr(part, "params", ["seed"]) if x != "label"] for part in parts]
        values = (getattr(part, x) for part, own in zip(parts, names, strict=True) for x in own)
        return [*parts, *values]

    loaded = contents()

    def require_unedited() -> None:
        now = contents()
        if len(now) != len(loaded) or any(a is not b for a, b in zip(now, loaded, strict=True)):
            raise ModelError(
                f"{network.label or 'the Nengo network'} was edited after it was loaded",
                "A comparison would judge the edited model, and not the one that was loaded.",
                "Load it again.",
            )

    return require_unedited
