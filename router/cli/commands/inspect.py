"""`router inspect`."""

from typing import TYPE_CHECKING

from router.cli.options import AsJson, ConfigFile, ModelFile, model_and_settings

if TYPE_CHECKING:
    from router.model.contents import StoredModel


def command(model: ModelFile = None, config: ConfigFile = None, as_json: AsJson = False) -> None:
    """Show a model's topics, examples, held-out quality, thresholds and strongest words."""
    import sys

    from router.model.store import load
    from router.terminal import json_lines
    from router.training.evaluate.quality import strongest_words

    stored = load(model_and_settings(model, config)[0])
    manifest, strongest = stored.manifest, strongest_words(stored)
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
        "descriptions": manifest.descriptions,
        "sources": stored.sources,
    }
    sys.stdout.buffer.write(json_lines([record]))


def _show(stored: "StoredModel", strongest: list[list[str]]) -> None:
    from msgspec.structs import asdict

    from router.cli.show.console import console, show_overall, table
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
    for topic, description in manifest.descriptions.items():
        print(printable(f"described, {topic}: {description}"))
    for machine, tuned in manifest.machines.items():
        levels = ", ".join(f"{key} {value:g}" for key, value in asdict(tuned.levels).items())
        print(f"auto, {machine}: {levels}")
    if held_out:
        print(f"\nHeld-out quality ({held_out.messages:,} messages):")
        show_overall(held_out)
