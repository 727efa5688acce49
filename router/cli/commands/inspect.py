"""`router inspect`."""

from typing import TYPE_CHECKING

from router.cli.model_options import AsJson, ConfigFile, ModelFile, model_and_settings

if TYPE_CHECKING:
    from router.model.contents import StoredModel

_STRONGEST = 8


def command(model: ModelFile = None, config: ConfigFile = None, as_json: AsJson = False) -> None:
    """Show a model's topics, examples, held-out quality, thresholds and strongest words."""
    import sys

    from router.model.store import load
    from router.terminal import json_lines

    stored = load(model_and_settings(model, config)[0])
    manifest, strongest = stored.manifest, _strongest_words(stored)
    if not as_json:
        _show(stored, strongest)
        return
    topics = zip(manifest.topics, manifest.examples, strongest, strict=True)
    record = {
        "model": stored.id,
        "evidence": manifest.evidence,
        "svm": manifest.svm,
        "topics": [{"topic": it, "examples": count, "words": words} for it, count, words in topics],
        "auto": {machine: tuned.levels for machine, tuned in manifest.machines.items()},
        "held_out": manifest.held_out,
    }
    sys.stdout.buffer.write(json_lines([record]))


def _show(stored: "StoredModel", strongest: list[list[str]]) -> None:
    from msgspec.structs import asdict

    from router.cli.show.console import console, table
    from router.cli.show.reports import show_overall
    from router.terminal import printable

    manifest, held_out = stored.manifest, stored.manifest.held_out
    print(
        f"Model {stored.id}: {len(stored.topics)} topics, {len(stored.weighting.terms):,} words, "
        f"{manifest.evidence} evidence, {manifest.svm} SVM, "
        + ("one topic a message" if manifest.exclusive else "several topics a message")
    )
    rows = table("Topic", "Examples", "Held-out F1")
    rows.add_column("Strongest words", overflow="fold")
    topics = zip(manifest.topics, manifest.examples, strongest, strict=True)
    for topic, count, words in sorted(topics, key=lambda row: -row[1]):
        quality = held_out.topics.get(topic) if held_out else None
        f1 = f"{quality.f1:.3f}" if quality and quality.examples else "-"
        rows.add_row(printable(topic), f"{count:,}", f1, printable(" ".join(words)))
    console().print(rows)
    for machine, tuned in manifest.machines.items():
        levels = ", ".join(f"{key} {value:g}" for key, value in asdict(tuned.levels).items())
        print(f"auto, {machine}: {levels}")
    if held_out:
        print(f"\nHeld-out quality ({held_out.messages:,} messages):")
        show_overall(held_out)


def _strongest_words(stored: "StoredModel") -> list[list[str]]:
    """By the SVM's weight, which one odd message cannot make large as it can a word's evidence."""
    import numpy as np

    spellings, found = stored.spellings(), []
    for topic in range(len(stored.topics)):
        weights = stored.weights.svm_column(topic)
        best = np.argpartition(-weights, min(_STRONGEST, len(weights) - 1))[:_STRONGEST]
        found.append(
            [spellings[row] for row in best[np.argsort(-weights[best])] if weights[row] > 0]
        )
    return found
