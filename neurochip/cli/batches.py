"""The command `run` for a file of several samples."""

from pathlib import Path
from typing import Any

from neurochip.approximations import approximate
from neurochip.cli.display import (
    console,
    counting,
    progress_bar,
    show_findings,
    show_json,
    show_table,
    show_written,
)
from neurochip.cli.summaries import show_imperfect
from neurochip.engines.batch import Batch, feeding, run_batch, stored_outputs
from neurochip.ladder.accuracy.result import percent
from neurochip.loading import Source
from neurochip.model.network import Network
from neurochip.model.samples import Samples
from neurochip.support.mpi import world


def run_samples(
    source: Source, samples: Samples, output: Path | None, as_json: bool, settings: dict[str, Any]
) -> None:
    """`settings` are options of `run_batch`, and None leaves one to the model's file."""
    model, options = source.model, dict(source.options)
    settings |= {name: settings[name] or getattr(source, name) for name in ("engine", "threads")}
    with progress_bar("Compiling") as progress:
        if names := options.pop("approximate", None):
            played = feeding.in_turn(model, samples) if isinstance(model, Network) else model
            model = approximate(played, names)
        done = counting(progress, "Running", len(samples))
        batch = run_batch(model, samples, progress=done, **settings, **options)
    if world().rank:
        return
    if output:
        batch.save(output)
    summary = _summary(batch, settings["engine"] or "emulator")
    stored = stored_outputs(
        samples, batch.compiled.network, settings["output"], settings["readout"]
    )
    summary["as_framework"] = None if stored is None else int(batch.alike(stored).sum())
    if as_json:
        show_json(summary)
    else:
        _show(batch, summary)
    show_written(output)


def _summary(batch: Batch, engine: str) -> dict[str, Any]:
    return {
        "model": batch.compiled.network.name,
        "target": batch.compiled.target.name,
        "engine": engine,
        "samples": len(batch),
        "accuracy": batch.accuracy,
        "tied": int(batch.tied.sum()),
        "decisions": batch.decisions.tolist(),
        "spikes": {label: int(own.sum()) for label, own in batch.totals.items()},
        "findings": [finding.to_dict() for finding in batch.findings],
        **({"imperfect": batch.imperfect.to_dict()} if batch.imperfect else {}),
    }


def _show(batch: Batch, summary: dict[str, Any]) -> None:
    title = "{model} on {target}, {engine}: {samples:,} samples".format(**summary)
    rows = [(k, own.size, f"{own.sum() / len(batch):,.1f}") for k, own in batch.totals.items()]
    show_table(title, ("Population", ">Size", ">Spikes for each sample"), rows)
    show_imperfect(batch.imperfect)
    show_findings(batch.findings)
    words = f"Accuracy: {percent(batch.accuracy)}."
    if batch.accuracy is None:
        words = "The samples have no labels, so there is no accuracy. --json lists the decisions."
    if tied := summary["tied"]:
        words += f" Ties, in which the first of the largest outputs decides: {tied:,}."
    if (same := summary["as_framework"]) is not None:
        words += f" Samples with exactly the framework's outputs: {same:,} of {len(batch):,}."
    console().print(words, style="bold")
