"""The experiment's table: what each control circuit loses against the laminar one."""

from collections.abc import Iterator

from neurochip.zoo.experiment import Check, Experiment, Measure, Scores, near_float
from neurochip.zoo.laminar.figures import draw
from neurochip.zoo.laminar.published import LOSSES
from neurochip.zoo.laminar.tasks import GROUPS, perform

_LEAST_LOSS, _NEAR = 10.0, 0.03


def losses(scores: Scores) -> dict[str, float]:
    """In per cent of the laminar circuit's score, from the means over circuits."""
    return {
        f"{kind}: {group} loss": 100 * (1 - scores[f"{kind}: {group}"] / whole)
        for group in GROUPS
        if (whole := scores[f"laminar: {group}"]) > 0
        for kind in LOSSES
        if f"{kind}: {group}" in scores
    }


def _all_static(scores: Scores) -> bool:
    """Where steady-state weights stand in, every circuit is static, and is another model."""
    return "steady-state-weights" in scores.data[0]["approximations"]


def _beats_amorphous(scores: Scores) -> bool | None:
    return scores.value < scores["amorphous: all loss"] if "amorphous: all loss" in scores else None


_LOSES = Check(f"over {_LEAST_LOSS:g}", lambda scores: scores.value > _LEAST_LOSS)
_CHECKS = {
    "amorphous": _LOSES,
    "degree-controlled": Check("less than amorphous", _beats_amorphous),
    "random-dynamics": _LOSES.unless(_all_static),
    "static": _LOSES.unless(_all_static),
}


def _measures() -> Iterator[Measure]:
    near = near_float(_NEAR).unless(_all_static)
    yield Measure("laminar: all", "Laminar circuit's score, all tasks", check=near, headline=True)
    for group in list(GROUPS)[:-1]:
        yield Measure(f"laminar: {group}", f"Laminar circuit's score, {group} tasks")
    yield Measure("rate", "Laminar circuit's mean rate", unit="Hz")
    for group in ("all", *list(GROUPS)[:-1]):
        for kind, published in LOSSES.items():
            judged = group == "all" and kind in _CHECKS
            yield Measure(
                f"{kind}: {group} loss",
                f"Loss of {kind}, {group} tasks",
                unit="%",
                published=f"{published[group]:.1f}",
                check=_CHECKS[kind] if judged else (),
                optional=True,
                headline=group == "all",
            )


EXPERIMENT = Experiment(
    perform=perform,
    measures=list(_measures()),
    draw=draw,
    host="drawing the input, filtering the recorded spikes, and fitting and applying the readouts",
    pool=losses,
    source="Haeusler & Maass (2007), for Hodgkin-Huxley cells, as given in a lecture by Maass",
    target="generic",
    seeds=5,
)
