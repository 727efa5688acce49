"""`router check --against`. It is imported only when that is asked for."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from router.config.settings import Settings
from router.connectors.configuration import load as load_settings
from router.connectors.registry import Connectors
from router.errors import RouterError
from router.message import Message
from router.model.store import MAGIC
from router.pipeline.decider import Decider
from router.pipeline.read.reader import Reader
from router.schemas.decoders import messages_at
from router.terminal import printable
from router.training.datasets.example import Dataset, Options
from router.training.datasets.kafka import load_kafka, raw_messages
from router.training.datasets.load import load as load_dataset
from router.training.datasets.remote import is_kafka, is_mailbox
from router.training.evaluate import Differences, Outcome, Sample

_CHANGES_SHOWN = 20
_TITLE_CHARACTERS = 70


def show_differences(
    settings: Settings,
    against: list[str],
    baseline: Path | None,
    conceal: Callable[[str], str] = str,
) -> None:
    def say(line: str) -> None:
        print(printable(conceal(line)))

    new = _decider(settings)
    old, description = _baseline(settings, baseline)
    say(f"compared with: {description}")
    before, after = set(old.topics), set(new.topics)
    for heading, topics in ("new topics", after - before), ("topics gone", before - after):
        if topics:
            say(f"{heading}: {', '.join(sorted(topics))}")
    differences = Differences(old, new)
    for path in against:
        differences.add(_samples(path, settings, before | after, say))
    if not differences.messages:
        raise RouterError(f"{', '.join(against)}: found no messages")
    for line in _changes(differences):
        say(line)
    if settings.rules:
        print("\ndecisions that name each rule:")
    for rule in sorted(settings.rules, key=lambda it: -differences.by_rule[it.name]):
        say(f"{differences.by_rule[rule.name]:>7,}  {rule.name}")


def _decider(settings: Settings) -> Decider:
    if settings.model is None:
        raise RouterError("--against needs a configuration with a model")
    return Decider.load(settings.model, settings)


def _baseline(settings: Settings, path: Path | None) -> tuple[Decider, str]:
    if path is None:
        defaults = Settings()
        tuning = "skim", "fallback", "topics", "priority", "rules"
        plain = settings.model_copy(update={key: getattr(defaults, key) for key in tuning})
        return _decider(plain), "the same model, with default thresholds and no rules"
    with path.open("rb") as file:
        is_model = file.read(len(MAGIC)) == MAGIC
    if is_model:
        live = settings.model_copy(update={"model_source": path})
    else:
        live = load_settings(path)
        # A baseline with no input, such as a file of thresholds, borrows the outputs.
        keys = set() if Connectors(live).source_keys else {"output", "kafka"}
        borrowed = {key: getattr(settings, key) for key in keys - live.model_fields_set}
        live = live.model_copy(update={**borrowed, "model_source": live.model or settings.model})
    try:
        old = _decider(live)
    except RouterError as error:
        raise RouterError("\n".join(f"--baseline: {it}" for it in str(error).split("\n"))) from None
    kind = " under this configuration" if is_model else ""
    return old, f"{path} (model {old.model_id}){kind}"


def _samples(
    path: str, settings: Settings, known: Collection[str], say: Callable[[str], None]
) -> Iterator[Sample]:
    """Any folder's name could pass for a label, so labels count only if a model knows one."""
    if is_mailbox(path):
        from router.connectors.imap.filed_mail import mail_at

        mails = mail_at(path, settings, filed=True)
        return (Sample(mail, [it.path] if it.path in known else None) for it, mail in mails)
    dataset, options = Dataset(), Options(settings, split="test")
    raws = raw_messages(path, options) if is_kafka(path) else messages_at([path], settings)
    # A pipe can be read only once.
    if is_kafka(path) or Path(path).is_file() or Path(path).is_dir():
        with suppress(RouterError):
            dataset = load_kafka(path, options) if is_kafka(path) else load_dataset([path], options)
    if not any(topic in known for example in dataset.examples for topic in example.topics):
        say(f"{path}: read without labels")
        return map(Sample, raws)
    for line in (*dataset.remarks(), f"{path}: {dataset.summary()}"):
        say(line)
    return _with_originals(dataset, raws, Reader(settings.read))


def _with_originals(
    dataset: Dataset, raws: Iterable[bytes | str], reader: Reader
) -> Iterator[Sample]:
    """Pairs each example's topics with its raw message, whose headers rules may need."""
    waiting: dict[tuple[str, ...], list[Sample]] = {}
    for example in dataset.examples:
        sample = Sample(example.message, example.topics)
        waiting.setdefault(_identity(example.message), []).append(sample)
    for raw in raws:
        message = reader.read(raw)
        if isinstance(message, Message) and (samples := waiting.get(_identity(message))):
            yield samples.pop()._replace(content=raw)
    for samples in waiting.values():
        yield from samples


def _identity(message: Message) -> tuple[str, ...]:
    """Not the id, which may be a hash of bytes that the two loaders cut differently."""
    return message.sender, message.date, message.title, message.body.strip()


def _changes(found: Differences) -> Iterator[str]:
    changes = found.changes.values()
    count = sum(change.count for change in changes)
    share = count / found.messages
    yield ""
    yield f"{count:,} of {found.messages:,} messages ({share:.1%}) would be routed differently"
    if found.labelled:
        better, worse = sum(it.better for it in changes), sum(it.worse for it in changes)
        scores = f"micro-F1 {found.old_score.f1:.3f} -> {found.new_score.f1:.3f}"
        yield f"by their labels: {better:,} better, {worse:,} worse; {scores}"
    commonest = sorted(found.changes.items(), key=lambda it: (it[0][0] != "topic", -it[1].count))
    for (kind, old, new), change in commonest[:_CHANGES_SHOWN]:
        verdict = f" ({change.better:,} better, {change.worse:,} worse)"
        judged = change.better or change.worse
        yield from ("", f"{change.count:>7,}  {kind}: {old} -> {new}{verdict if judged else ''}")
        yield from map(_example, change.examples)
    if rest := commonest[_CHANGES_SHOWN:]:
        yield from ("", f"{sum(it.count for _, it in rest):>7,}  in {len(rest):,} other ways")


def _example(outcome: Outcome) -> str:
    decision, message, _ = outcome
    text = message.title or message.body if isinstance(message, Message) else message.code
    title = " ".join(text[:_TITLE_CHARACTERS].split())
    return f"{'':9}{decision.id}  {title}" + (f"  (rule: {decision.rule})" if decision.rule else "")
