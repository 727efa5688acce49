"""Speed on one core, as ratios to peers in the same run."""

import random
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import call

import msgspec

import router
from benchmarks import corpora, shapes
from benchmarks.corpora import Corpus, examples
from benchmarks.figures import IMAGES, TIMES, Figure, at_least, at_most
from benchmarks.models import DEFAULTS, decider, fasttext, model_file, scratch
from benchmarks.peers import Bogofilter, ScikitLearn
from benchmarks.timing import race, seconds
from router.pipeline.classify import batch
from router.pipeline.classify.skim import CompiledModel
from router.pipeline.classify.texts import Texts, pack
from router.pipeline.decider import Decider
from router.pipeline.read.split import split_many
from router.studies.plots import panels
from router.training.train.held_out import SVM_ALONE
from router.training.train.trainer import train

Rates = dict[str, dict[str, float]]  # messages a second, by input and by program
_SHAPES = {
    "News with author, link and date": shapes.news,
    "A news API's record": shapes.news_api,
    "A helpdesk ticket": shapes.ticket,
    "News in a Kafka Connect envelope": shapes.connect,
    "A title and a body, with no id": shapes.without_id,
    "An id, a title and a body": shapes.minimal,
}


def figures() -> Iterator[Figure]:
    rates: Rates = {}
    yield from _reuters(rates)
    yield _mail(rates)
    _draw(rates)
    reuters = corpora.reuters_r90()
    yield from _halting(reuters, [shapes.news(it.raw) for it in reuters.test], None)
    yield from _halting(corpora.newsgroups(), [it.raw for it in corpora.newsgroups().test], 1.5)


def _reuters(rates: Rates) -> Iterator[Figure]:
    corpus = corpora.reuters_r90()
    model, stories = router.Model.load(model_file(corpus)), [it.raw for it in corpus.test]
    for name, shape in _SHAPES.items():
        yield _against_fasttext(name, model.classify_many, [shape], 4)
    yield _against_fasttext("News with an HTML body", model.classify_many, [shapes.html_news], 2)

    config = scratch("rules") / "router.yaml"
    config.write_bytes(msgspec.json.encode({"rules": shapes.TICKET_RULES}))
    ruled = router.Model.load(model_file(corpus), config)
    yield _against_fasttext("A ticket, with ten rules", ruled.classify_many, [shapes.ticket], 3)
    yield _against_fasttext("A stream of 20 shapes", model.classify_many, shapes.MIXED, 3)
    in_batches = partial(_as_the_daemon, decider(corpus, DEFAULTS))
    yield _against_fasttext("News, split and read 500 at a time", in_batches, [shapes.news], None)

    raws, read = list(map(shapes.news, stories)), shapes.news.peer_reader()
    scikit = ScikitLearn(examples(corpus.train))
    times = race(
        lambda: model.classify_many(raws),
        lambda: fasttext().predict_pairs(map(read, raws)),
        lambda: scikit.predict_json(raws),
    )
    names = "skim-router", "fastText", "scikit-learn"
    rates["News as JSON"] = {it: len(raws) / t for it, t in zip(names, times, strict=True)}
    beside = _rates(len(raws), times[0], times[2])
    yield at_least("News, against scikit-learn", times[2] / times[0], 10, TIMES, beside)

    ours, theirs = seconds(lambda: train(examples(corpus.train))), fasttext().training_seconds
    beside = f"{ours:.1f} s on all cores, against {theirs:.1f} s"
    yield at_most("Training time on Reuters, against fastText", ours / theirs, 1, TIMES, beside)


def _against_fasttext(
    name: str,
    classify: Callable[[list[bytes]], object],
    choices: Sequence[shapes.Shape],
    target: float | None,
) -> Figure:
    """Each story takes one of the shapes at random. Only fastText is told which."""
    stories = [it.raw for it in corpora.reuters_r90().test]
    chosen = random.Random(0).choices([(it, it.peer_reader()) for it in choices], k=len(stories))
    raws = [shape(story) for (shape, _), story in zip(chosen, stories, strict=True)]
    readers, peer = [read for _, read in chosen], fasttext()
    own, theirs = race(lambda: classify(raws), lambda: peer.predict_pairs(map(call, readers, raws)))
    name, beside = f"{name}, against fastText", _rates(len(raws), own, theirs)
    if target is None:
        return Figure(name, TIMES.format(theirs / own), beside=beside)
    return at_least(name, theirs / own, target, TIMES, beside)


def _as_the_daemon(decider: Decider, raws: list[bytes]) -> None:
    for first in range(0, len(raws), 500):
        split_many(raws[first : first + 500])
        decider.decide(raws[first : first + 500])


def _mail(rates: Rates) -> Figure:
    """Each learns from every second mail, then reads the others from their files."""
    mails, folder = corpora.spamassassin(), scratch("mail")
    files = [folder / str(number) for number in range(len(mails))]
    for file, mail in zip(files, mails, strict=True):
        file.write_bytes(mail.raw)
    spam = {file for file, mail in zip(files, mails, strict=True) if "spam" in mail.topics[0]}
    taught, tested = set(files[::2]), files[1::2]
    peer = Bogofilter(sorted(taught & spam), sorted(taught - spam), scratch("bogofilter"))
    model = router.Model.load(model_file(Corpus("mail", mails[::2], mails[1::2])))
    own, theirs = race(
        lambda: model.classify_many([file.read_bytes() for file in tested]),
        lambda: peer.classify(tested),
    )
    rates["Raw mail"] = {"skim-router": len(tested) / own, "bogofilter": len(tested) / theirs}
    return at_least(
        "Raw mail, against bogofilter", theirs / own, 6, TIMES, _rates(len(tested), own, theirs)
    )


def _halting(corpus: Corpus, raws: list[bytes], target: float | None) -> Iterator[Figure]:
    """What halting gains over the same model's SVM, which reads every word."""
    deciders = [decider(corpus, settings) for settings in (DEFAULTS, SVM_ALONE)]
    read, every = (sum(each.words_read for each in it.decide(raws).decisions) for it in deciders)
    skim, alone = race(*(partial(router.Model(it).classify_many, raws) for it in deciders))
    name = f"{corpus.name} from bytes to decisions, against the SVM alone"
    beside = f"{_rates(len(raws), skim, alone)}; {read / every:.0%} of the words are read"
    if target is None:
        yield Figure(name, TIMES.format(alone / skim), beside=beside)
    else:
        yield at_least(name, alone / skim, target, TIMES, beside)

    messages = [it.message for it in examples(corpus.test)]
    batches = [pack(messages[at : at + batch.BATCH]) for at in range(0, len(messages), batch.BATCH)]
    skim, alone = race(*(partial(_score, it.classifier.compiled, batches) for it in deciders))
    name = f"{corpus.name} tokenizing and scoring, against the SVM alone"
    yield at_least(name, alone / skim, 1.5, TIMES, _rates(len(messages), skim, alone))


def _score(compiled: CompiledModel, batches: list[Texts]) -> None:
    memory = batch.make_scratch(compiled)
    for texts in batches:
        batch.run(compiled, texts, memory)


def _draw(rates: Rates) -> None:
    figure, drawn = panels(*[("", "messages a second, one core")] * len(rates))
    for axes, (title, bars) in zip(drawn, rates.items(), strict=True):
        colours = ["tab:blue"] + ["silver"] * (len(bars) - 1)
        axes.bar_label(axes.bar(list(bars), list(bars.values()), color=colours), fmt="{:,.0f}")
        axes.set(title=title)
    figure.savefig(IMAGES / "speed.png", dpi=100)


def _rates(count: int, own: float, peer: float) -> str:
    return f"{round(count / own, -2):,.0f} a second, against {round(count / peer, -2):,.0f}"
