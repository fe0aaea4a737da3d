"""Write the table of all experiments' results into docs/results.md.

    python benchmarks/results.py [NAME ...] [--data NAME=DIR] [--from DIR] [--keep DIR]

It runs each experiment on its own target and on the chips that accept it, or reads the documents
that `neurochip experiment --json` wrote. The page keeps its text outside the two marks.
"""

import argparse
import json
import sys
from pathlib import Path

from neurochip.cli.display import progress_bar
from neurochip.support.errors import Refusal
from neurochip.support.files import atomic_write
from neurochip.zoo import EXPERIMENTS
from neurochip.zoo.experiment import run_experiment

PAGE = Path(__file__).parents[1] / "docs" / "results.md"
BEGIN, END = "<!-- experiments: begin -->", "<!-- experiments: end -->"
CHIPS = ("spinnaker", "loihi2")
SCORES = {"chip": "Matches float", "cores": "On the cores"}


def accepts(name, target, data):
    try:
        run_experiment(name, target, quick=True, seeds=1, data=data)
    except Refusal as refusal:
        print(f"Left out {name} on {target}: {refusal.headline}.", file=sys.stderr)
        return False
    return True


def performed(names, data, keep):
    for name in names:
        targets, folder = dict.fromkeys([*CHIPS, EXPERIMENTS[name].load().target]), data.get(name)
        with progress_bar(name) as progress:
            try:
                result = run_experiment(name, [*targets], data=folder, progress=progress)
            except Refusal:
                able = [target for target in targets if accepts(name, target, folder)]
                result = run_experiment(name, able, data=folder, progress=progress)
        print(f"{name}: {result.outcome}", file=sys.stderr)
        if keep:
            with atomic_write(keep / f"{name}.json") as file:
                file.write(json.dumps(result.to_dict(), indent=2).encode())
        yield result.to_dict()


def saved(folder):
    """Oldest first, so that a later run takes an earlier one's place."""
    for path in sorted(folder.glob("*.json"), key=lambda path: path.stat().st_mtime):
        try:
            document = json.loads(path.read_bytes())
            fault = "it is a quick run" * document["quick"]
            fault = fault or "it ran on an imperfect machine" * bool(document.get("imperfections"))
            fault = fault or "it has no outcome" * ("outcome" not in document)
        except (ValueError, KeyError, TypeError):
            fault = "it is no experiment's result"
        if fault:
            print(f"Left out {path}: {fault}.", file=sys.stderr)
        else:
            yield document


def by_experiment(documents):
    """Each experiment's runs by target. Parameters make a variant with rows of its own."""
    found = {}
    order = {name: k for k, name in enumerate(EXPERIMENTS)}
    for document in sorted(documents, key=lambda x: order.get(x["experiment"], len(order))):
        settings = "".join(f" --set {k}={x}" for k, x in document["parameters"].items())
        runs = found.setdefault(f"`{document['experiment']}{settings}`", {})
        runs |= {run["target"]: run | {"seeds": document["seeds"]} for run in document["runs"]}
    return found


def value(measure, side):
    """Bold if it fails a criterion, and with a question mark if one is not judged."""
    if not measure:
        return ""
    text = measure[side]["text"] if measure[side] else "host" * measure["host"]
    outcome = measure["outcomes"]["paper" if side == "float" else "chip"]
    return {"failed": f"**{text}**", "inconclusive": f"{text} (?)"}.get(outcome, text)


def title(measure):
    return measure["title"] + (f" ({measure['unit']})" if measure["unit"] else "")


def measure_rows(name, runs, targets):
    """The headline measures, and any other that does not pass."""
    tables = {target: {key(x): x for x in run["measures"]} for target, run in runs.items()}
    every = [measure for table in tables.values() for measure in table.values()]
    chosen = [x for x in every if x["headline"]] or [x for x in every if x["checks"]][:1]
    shown = {key(x) for x in chosen} | {key(x) for x in every if x["passed"] is False}
    # Where float runs for each target, the first that has a value gives it.
    for k, own in enumerate(dict.fromkeys(key(x) for x in every if key(x) in shown)):
        measure = max((x for x in every if key(x) == own), key=lambda x: bool(x["float"]))
        chips = [value(tables.get(target, {}).get(own), "chip") for target in targets]
        words = "Control: " * measure["control"] + title(measure)
        yield [name * (not k), words, measure["published"], value(measure, "float"), *chips]


def key(measure):
    """The activity's row is about another signal for each target."""
    return measure["name"], measure["title"]


def outcome(run, score):
    word = run["scores"][score]["outcome"]
    return f"**{word}**" if word == "failed" else word


def outcome_row(name, runs, targets):
    paper = per_target({target: outcome(run, "paper") for target, run in runs.items()})
    if not any(x["published"] for run in runs.values() for x in run["measures"]):
        paper += " (no published result)"
    scores = [outcome(runs[x], score) if x in runs else "" for score in SCORES for x in targets]
    return [name, paper, *scores]


def per_target(texts):
    """One text, or several with their targets."""
    owners = {}
    for target, text in texts.items():
        owners.setdefault(text.rstrip("."), []).append(f"`{target}`")
    if len(owners) == 1:
        return next(iter(owners))
    return ". ".join(f"{', '.join(names)}: {text}" for text, names in owners.items() if text)


def cores(run):
    """Of the largest program, and whether its synapses learned."""
    return (
        f"{run['resources']['cores']:,}" + ", learning" * bool(run["steps"]["learning"])
        if run["resources"]
        else "none"
    )


def run_row(name, runs, targets):
    seconds = max(sum(run["cpu_seconds"].values()) for run in runs.values())
    seeds = per_target({own: str(len(run["seeds"])) for own, run in runs.items()})
    host = per_target({own: run["host"] for own, run in runs.items()})
    made = per_target({own: ", ".join(run["approximations"]) for own, run in runs.items()})
    return [
        name,
        *(cores(runs[own]) if own in runs else "" for own in targets),
        seeds,
        f"{seconds:,.0f}",
        host + f". Approximated: {made}" * bool(made),
    ]


def table(columns, rows):
    lines = [columns, ["---"] * len(columns), *rows]
    return "\n".join(
        "| " + " | ".join(" ".join(x.replace("|", r"\|").split()) for x in line) + " |"
        for line in lines
    )


def section(documents):
    found = by_experiment(documents)
    used = {target for runs in found.values() for target in runs}
    targets = [own for own in CHIPS if own in used] + sorted(used - {*CHIPS})
    heads = [f"`{own}`" for own in targets]
    measures = [row for item in found.items() for row in measure_rows(*item, targets)]
    return "\n\n".join(
        [
            "## Outcomes",
            table(
                [
                    "Experiment",
                    "Paper",
                    *(f"{x}: {head}" for x in SCORES.values() for head in heads),
                ],
                [outcome_row(*item, targets) for item in found.items()],
            ),
            "## Measures",
            "These are each experiment's main measures and all that do not pass, as the mean ± the "
            "standard deviation over seeds. Bold in the column Float misses the paper's criterion, "
            "and in a chip's column does not match float. (?) marks what could not be judged.",
            table(["Experiment", "Measure", "Published", "Float", *heads], measures),
            "## What ran",
            "For each target, this has the cores of the largest program, and whether synapses on "
            "the cores learned. CPU seconds are those of float and the slowest target together.",
            table(
                ["Experiment", *heads, "Seeds", "CPU s", "On the host"],
                [run_row(*item, targets) for item in found.items()],
            ),
        ]
    )


def write(documents, page):
    old = page.read_text(encoding="utf-8") if page.exists() else "# Results\n"
    before, _, rest = old.partition(BEGIN)
    after = rest.partition(END)[2] or "\n"
    text = f"{before.rstrip()}\n\n{BEGIN}\n\n{section(documents)}\n\n{END}{after}"
    with atomic_write(page) as file:
        file.write(text.encode())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help="all by default")
    parser.add_argument("--data", action="append", default=[], metavar="NAME=DIR")
    parser.add_argument("--from", dest="folder", type=Path, help="read results, and run only NAMEs")
    parser.add_argument("--keep", type=Path, help="a folder to save each result in")
    parser.add_argument("--page", type=Path, default=PAGE)
    given = parser.parse_args()
    data = dict(item.partition("=")[::2] for item in given.data)
    if strange := {*given.names, *data} - EXPERIMENTS.keys():
        parser.error(f"unknown experiments: {', '.join(sorted(strange))}")
    if given.names and not given.folder and given.page == PAGE:
        parser.error("that would drop the other experiments' rows: give --from or --page too")
    documents = list(saved(given.folder)) if given.folder else []
    documents += performed(given.names or ([] if given.folder else EXPERIMENTS), data, given.keep)
    if not documents:
        parser.error(f"{given.folder} holds no results")
    write(documents, given.page)


if __name__ == "__main__":
    main()
