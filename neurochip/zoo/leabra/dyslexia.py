"""The experiment `reading`: the intact network, and the errors after each lesion."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from neurochip.analysis.drawing import BLUE, GREEN, GREY, INK, ORANGE, label, legend, panels
from neurochip.leabra import Leabra
from neurochip.zoo.experiment import Check, Experiment, Measure, Outcome, Scores, Trial
from neurochip.zoo.experiment.criteria import above, at_most, between, near_published, published
from neurochip.zoo.leabra.lexicon import ERRORS, PUBLISHED, WORDS
from neurochip.zoo.leabra.reader import POOL, Lesion, Reader, published_reader, reader_of, untrained

_LESIONS: dict[Lesion, str] = {
    "none": "intact",
    "semantic": "no semantic route",
    "partial": "part of the direct route",
    "direct": "no direct route",
}
_WEIGHTS = {"own": "Own weights", "published": "Published weights"}
# What is said is the mean activity of the last of these.
_HEARD_MS = 5.0


def read(
    trial: Trial, reader: Reader, model: Leabra, pool: int = POOL, words: Sequence[str] = WORDS
) -> list[tuple[str, str]]:
    """For each word, what is said and how that is classed."""
    recording = trial.run(reader.reading(model, words, pool))
    last, answers = round(_HEARD_MS / recording.dt), []
    for segment, word in enumerate(words):
        said = recording.trace("Phonology", "y", segment).values[-last:].mean(axis=0)
        answers.append(reader.lexicon.classed(WORDS.index(word), said))
    return answers


def perform(trial: Trial, *, share: float = 0.5, pool: int = POOL) -> Outcome:
    """`share` is the part of the direct route that the partial lesion takes."""
    readers = {}
    if folder := trial.data:
        readers["published"] = trial.once("published", lambda: published_reader(folder))
    readers["own"] = own = trial.shared(
        "own", lambda: reader_of(None, trial.seed, lambda done, of: trial.progress(done, 2 * of))
    )
    scores, answers = dict[str, float](), {}
    machine = trial.side, trial.target, trial.imperfections
    for weights, reader in readers.items():
        for lesion in _LESIONS:

            def test(reader: Reader = reader, lesion: Lesion = lesion) -> list[tuple[str, str]]:
                return read(trial, reader, reader.lesioned(lesion, share, trial.seed), pool)

            seeded = weights == "own" or lesion == "partial"
            key = *machine, lesion
            answers[weights, lesion] = said = test() if seeded else trial.once(key, test)
            kinds = [kind for _, kind in said]
            scores |= {f"{weights} {lesion} {x}": kinds.count(x) for x in ("correct", *ERRORS)}
            scores[f"{weights} {lesion} errors"] = len(WORDS) - kinds.count("correct")
            trial.progress(4 * len(readers) + len(answers), 8 * len(readers))
    naive = trial.once(machine, lambda: read(trial, own, untrained(), pool))
    scores["untrained"] = sum(kind == "correct" for _, kind in naive)
    return Outcome(scores, {"answers": answers})


def draw(floats: Scores, chip: Scores) -> dict[str, Any]:
    sets = [name for name in _WEIGHTS if f"{name} none correct" in chip]
    figure, axes = panels(3.0 * len(sets), len(sets), 7.5, sharex=True)
    rows = [(lesion, side) for lesion in _LESIONS for side in (floats, chip)]
    places = np.arange(len(rows)) + np.arange(len(rows)) // 2 * 0.5
    for ax, weights in zip(axes, sets, strict=True):
        left, handles = np.zeros(len(rows)), []
        for kind, colour in zip(ERRORS, (BLUE, ORANGE, GREEN, INK, GREY), strict=True):
            counts = [side[f"{weights} {lesion} {kind}"] for lesion, side in rows]
            handles.append(ax.barh(places, counts, left=left, color=colour))
            left = left + counts
        ax.set_yticks(places, [f"{_LESIONS[lesion]}, {side.title}" for lesion, side in rows])
        ax.set(xlim=(0, len(WORDS)), ylim=(places[-1] + 1, -1))
        label(ax, "errors in 40 words" if ax is axes[-1] else "", title=_WEIGHTS[weights])
    legend(figure, handles, ["visual", "semantic", "visual and semantic", "blend", "other"])
    said = chip.data[0]["answers"][sets[-1], "direct"]
    slips = [f"{x} as {y}" for x, (y, kind) in zip(WORDS, said, strict=True) if kind == "semantic"]
    example = f" Without the direct route, {chip.title} reads {', '.join(slips)}." if slips else ""
    return {f"Errors by kind, as means over the seeds.{example}": figure}


_READS = between(39, 40)


def _measures(weights: str) -> list[Measure]:
    def row(name: str, title: str, claim: str = "", check: Any = (), **options: Any) -> Measure:
        options |= {"published": claim, "check": check, "optional": weights == "published"}
        return Measure(f"{weights} {name}", f"{_WEIGHTS[weights]}: {title}", **options)

    def counted(name: str, title: str, figure: int) -> Measure:
        return row(name, title, f"about {figure}", near_published(figure), headline=True)

    every = Check("all of them", lambda x: x.value == x[f"{weights} semantic errors"])
    mostly = Check("most of them", lambda x: x.value > x[f"{weights} partial errors"] / 2)
    partial = "errors with part of the direct route (phonological dyslexia)"
    return [
        row("none correct", "words read of 40", "39 to 40", published(_READS), headline=True),
        counted("semantic errors", "errors without the semantic route (surface dyslexia)", 13),
        row("semantic visual", "of the surface errors, visual", "all", published(every)),
        row(
            "semantic semantic",
            "of the surface errors, purely semantic",
            "0",
            published(at_most(0)),
        ),
        row("partial errors", partial, check=above(0)),
        row("partial visual", "of the phonological errors, visual", "visual first", mostly),
        counted("direct errors", "errors without the direct route (deep dyslexia)", 23),
        counted("direct semantic", "of the deep errors, purely semantic", 7),
    ]


EXPERIMENT = Experiment(
    perform=perform,
    measures=[
        *_measures("own"),
        Measure("own least", "Own weights: words read with the worst seed", check=_READS),
        Measure("untrained", "Words read before training", check=_READS, control=True),
        *_measures("published"),
    ],
    pool=lambda scores: {"own least": scores.seeds("own none correct").min()},
    draw=draw,
    host="training, showing the words, counting spikes, and classing what is said",
    source="the charts of ch10/dyslexia in CompCogNeuro/sims, after Plaut and Shallice (1993)",
    data=f"the published patterns and weights: {PUBLISHED}",
)
