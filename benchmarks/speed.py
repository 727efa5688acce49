"""Speed on one core, as ratios to peers in the same run."""

from collections.abc import Iterator
from functools import partial

import router
from benchmarks import corpora
from benchmarks.corpora import Corpus, examples
from benchmarks.figures import IMAGES, TIMES, Figure, at_least, at_most
from benchmarks.models import DEFAULTS, decider, fasttext, model_file, scratch
from benchmarks.peers import Bogofilter, ScikitLearn
from benchmarks.timing import race, seconds
from router.cli.show.plots import side_by_side
from router.pipeline.classify import batch
from router.pipeline.classify.skim import CompiledModel
from router.pipeline.classify.texts import Texts, pack
from router.training.train.levels import SVM_ALONE
from router.training.train.trainer import train

Rates = dict[str, dict[str, float]]  # messages a second, by input and by program


def figures() -> Iterator[Figure]:
    rates: Rates = {}
    yield from _reuters(rates)
    yield _mail(rates)
    _draw(rates)
    yield _against_own_svm(corpora.reuters_r90())
    yield _against_own_svm(corpora.newsgroups())


def _reuters(rates: Rates) -> Iterator[Figure]:
    corpus = corpora.reuters_r90()
    model, raws = router.Model.load(model_file(corpus)), [it.raw for it in corpus.test]
    theirs = fasttext().training_seconds
    ours = seconds(lambda: train(examples(corpus.train)))
    scikit = ScikitLearn(examples(corpus.train))

    runners = model.classify_many, fasttext().predict_json, scikit.predict_json
    own, *peers = race(*(partial(runner, raws) for runner in runners))
    names = "skim-router", "fastText", "scikit-learn"
    rates["Reuters JSON"] = {it: len(raws) / t for it, t in zip(names, (own, *peers), strict=True)}
    for name, peer, target in zip(names[1:], peers, (5, 10), strict=True):
        yield at_least(
            f"Reuters JSON, against {name}", peer / own, target, TIMES, _rates(len(raws), own, peer)
        )
    beside = f"{ours:.1f} s on all cores, against {theirs:.1f} s"
    yield at_most("Training time on Reuters, against fastText", ours / theirs, 1, TIMES, beside)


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
        "Raw mail, against bogofilter", theirs / own, 4, TIMES, _rates(len(tested), own, theirs)
    )


def _against_own_svm(corpus: Corpus) -> Figure:
    messages = [it.message for it in examples(corpus.test)]
    batches = [pack(messages[at : at + batch.BATCH]) for at in range(0, len(messages), batch.BATCH)]
    deciders = [decider(corpus, settings) for settings in (DEFAULTS, SVM_ALONE)]
    skim, alone = race(*(partial(_score, it.classifier.compiled, batches) for it in deciders))
    whole = race(*(partial(it.decide, [it.raw for it in corpus.test]) for it in deciders))
    beside = (
        f"{_rates(len(messages), skim, alone)}; {whole[1] / whole[0]:.2f}x from bytes to decisions"
    )
    name = f"{corpus.name} tokenizing and scoring, against the SVM alone"
    return at_least(name, alone / skim, 1.5, TIMES, beside)


def _score(compiled: CompiledModel, batches: list[Texts]) -> None:
    memory = batch.make_scratch(compiled)
    for texts in batches:
        batch.run(compiled, texts, memory)


def _draw(rates: Rates) -> None:
    figure, panels = side_by_side(len(rates))
    for axes, (title, bars) in zip(panels, rates.items(), strict=True):
        colours = ["tab:blue"] + ["silver"] * (len(bars) - 1)
        axes.bar_label(axes.bar(list(bars), list(bars.values()), color=colours), fmt="{:,.0f}")
        axes.set(title=title, ylabel="messages a second, one core")
    figure.savefig(IMAGES / "speed.png", dpi=100)


def _rates(count: int, own: float, peer: float) -> str:
    return f"{round(count / own, -2):,.0f} a second, against {round(count / peer, -2):,.0f}"
