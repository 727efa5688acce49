"""The report's part on Dumais and others."""

from collections.abc import Iterable

import numpy as np

from router.studies import dumais, published
from router.studies.dumais import FREQUENT_PAIR, SAMPLES
from router.studies.methods import TITLES
from router.studies.published import BREAKEVEN, DUMAIS_METHODS
from router.studies.report import markup
from router.studies.report.markup import Finding, Section, beside, picture, table
from router.studies.splits import Results

TITLE = (
    "Dumais, Platt, Heckerman and Sahami (1998): Inductive Learning Algorithms and "
    "Representations for Text Categorization"
)
_CLOSE = 1.0  # points of breakeven, over many topics
_CLOSE_IN_TOPIC = 5.0
_STABLE = 0.9  # of the breakeven with every example
_ROW_TITLES = {"top10": "Top ten", "all": "All topics"}


def method(results: Results) -> list[str]:
    data, chosen = results["data"], results["settings"]
    costs, balances, priors = (
        ", ".join(f"{name}: {it:.1f}" for name, it in chosen[key].items())
        for key in ("by_cost", "by_balance", "by_leaf_prior")
    )
    lists = "; ".join(
        f"{TITLES[name]}, {dumais.TITLES[chosen['word_list'][name]]} "
        f"({max(figures.values()):.1f}, against {figures['all']:.1f})"
        for name, figures in chosen["by_word_list"].items()
    )
    return [
        f"ModApte: {data['train']:,} training and {data['test']:,} test stories, "
        f"{data['topics']} topics. Settings and thresholds are chosen by fitting on the first "
        f"{data['fitting']:,} training stories and validating on the last {data['validation']:,}. "
        "Then every model is refitted on all of them.",
        f"Words come from the router's tokenizer, not the paper's: {data['words']:,} stand in two "
        "or more training stories, counting title words apart.",
        "The paper does not say which words its indexer kept. Each method selects from the list "
        f"that validates best, whose breakeven is given against that of all words: {lists}.",
        "True breakeven cuts each topic's ranking where precision equals recall. It sees only the "
        f"{data['topics_in_test']} topics that have a test story, and needs no threshold, so it "
        "tends to be kinder than the paper's measure: the mean of precision and recall at "
        "thresholds from validation. Both are given, and a method holds when its "
        f"totals are within {_CLOSE:g} point of the paper's by both.",
        f"The SVM's C is {chosen['cost']}: the smallest within one standard error "
        f"({chosen['standard_error']:.1f}) of the best validation breakeven ({costs}). A "
        "positive story costs C times the ratio of negative to positive ones to the power of "
        f"{chosen['balance']}, which validates best ({balances}); the paper names no such weight. "
        "The sigmoid is fitted to the outputs on the training stories.",
        "The tree's prior is uniform. Its equivalent sample of 10 can stand whole in each leaf, "
        f"or be halved at each split. Validation chose {chosen['leaf_prior']} ({priors}).",
        "The figures that choose come from validation alone, but the choice is not blind: the "
        "options were brought in after test figures of simpler set-ups had been seen.",
        "Our own choices, where the definitions are silent: Laplace smoothing in both Bayes "
        "methods, raw counts times ln(N/df) for Find "
        "Similar, and thresholds for the best micro-F1, shared by topics with under five "
        "validation stories.",
    ]


def sections(results: Results) -> list[Section]:
    parts = (_breakeven, _times, _grain, _interest, _fewer_examples, _representations)
    return [part(results) for part in parts]


def _breakeven(results: Results) -> Section:
    true = {name: _column(results[name]) for name in DUMAIS_METHODS}
    papers = {name: _column(results[name]["at_thresholds"]) for name in DUMAIS_METHODS}
    order = sorted(DUMAIS_METHODS, key=lambda name: true[name]["top10"])
    findings = [
        Finding(
            f"On the top ten, from worst to best: {_titles(DUMAIS_METHODS)}.",
            f"{_titles(order)}.",
            tuple(order) == DUMAIS_METHODS,
        ),
        *(_closeness(name, true[name], papers[name]) for name in DUMAIS_METHODS),
    ]
    tables = [
        _breakeven_table("True breakeven, %.", true),
        _breakeven_table("The paper's measure: the mean of precision and recall, %.", papers),
    ]
    return Section("Breakeven", findings, tables)


def _column(measured: Results) -> dict[str, float]:
    return {**measured["topics"], "top10": measured["top10"], "all": measured["all"]}


def _closeness(name: str, true: dict[str, float], papers: dict[str, float]) -> Finding:
    theirs = {row: it for row in BREAKEVEN if (it := BREAKEVEN[row][name]) is not None}
    totals = [row for row in _ROW_TITLES if row in theirs]
    far = [
        f"{topic} {true[topic] - theirs[topic]:+.1f}"
        for topic in published.TOP_TEN
        if abs(true[topic] - theirs[topic]) > _CLOSE_IN_TOPIC
    ]

    def both(ours: dict[str, float]) -> str:
        return " and ".join(f"{ours[row]:.1f} ({ours[row] - theirs[row]:+.1f})" for row in totals)

    stated = " and ".join(f"{theirs[row]} ({_ROW_TITLES[row].lower()})" for row in totals)
    close = all(
        round(abs(it[row] - theirs[row]), 1) <= _CLOSE for it in (true, papers) for row in totals
    )
    all_lower = all(true[topic] < theirs[topic] for topic in published.TOP_TEN)
    oddity = (
        " Ours is lower on each of the ten and yet higher on them together, so the paper's "
        "total is not the micro-average of its rows."
    )
    return Finding(
        f"{TITLES[name]} reaches {stated}.",
        f"{both(true)} by true breakeven; {both(papers)} by the paper's measure. Topics over "
        f"{_CLOSE_IN_TOPIC:g} points away: {', '.join(far) or 'none'}."
        + (oddity if all_lower and true["top10"] > theirs["top10"] else ""),
        close,
    )


def _breakeven_table(caption: str, columns: dict[str, dict[str, float]]) -> str:
    rows = (
        [_ROW_TITLES.get(row, row), *(beside(columns[name][row], it[name]) for name in columns)]
        for row, it in BREAKEVEN.items()
    )
    return table(caption, ["Topic", *(TITLES[name] for name in columns)], rows)


def _times(results: Results) -> Section:
    training = {name: 1e3 * results[name]["training_seconds_a_topic"] for name in DUMAIS_METHODS}
    using = {name: 1e6 * results[name]["classifying_seconds_a_story"] for name in DUMAIS_METHODS}
    selection = 1e3 * results["selection_seconds_a_topic"]
    extraction = 1e6 * results["extraction_seconds_a_story"]
    order = sorted(training, key=training.__getitem__)
    dearer = [name for name in order if training[name] >= selection]
    findings = [
        Finding(
            f"Training time, fastest first: {_titles(published.FASTEST_FIRST)}.",
            f"{_titles(order)}. Times belong to an implementation as much as to a method; our "
            "SMO is LIBSVM's, which has no shortcut for a linear kernel.",
            tuple(order) == published.FASTEST_FIRST,
        ),
        Finding(
            "Selecting features costs more than training any method.",
            f"Selection takes {selection:.1f} ms a topic. Dearer: {_titles(dearer) or 'none'}.",
            not dearer,
        ),
        Finding(
            "Extracting words costs far more than classifying (we ask for five times).",
            f"{extraction:.0f} µs a story with a compiled tokenizer, against {using['svm']:.0f} µs "
            f"for the SVMs of all {results['data']['topics']} topics.",
            extraction >= 5 * using["svm"],
        ),
    ]
    rows = ([TITLES[name], f"{training[name]:.1f}", f"{using[name]:.0f}"] for name in order)
    header = ["Method", "Training, ms a topic", "Classifying, µs a story"]
    return Section("1. Time", findings, [table("Processor time on one core.", header, rows)])


def _grain(results: Results) -> Section:
    others = [results[name]["grain_precision"] for name in DUMAIS_METHODS if name != "svm"]
    lead = np.array(results["svm"]["grain_precision"]) - np.max(others, axis=0)
    ours = f"It is ahead or level at {np.sum(lead >= 0)} of {len(lead)} levels of recall"
    if lead.min() < 0:
        recall = results["grain_recall"][lead.argmin()]
        ours += f", and at worst {-lead.min():.3f} behind in precision, at recall {recall:.2f}"
    finding = Finding("For grain, the SVM is ahead throughout.", f"{ours}.", bool(lead.min() >= 0))
    caption = "Grain: the best precision at each recall or above it."
    return Section("2. Precision and recall", [finding], [picture(markup.grain(results), caption)])


def _interest(results: Results) -> Section:
    weighed, findings = results["interest"], []
    for way, sign in (("up", 1), ("down", -1)):
        named = published.INTEREST_WORDS[way]
        found = {word: it for word, it in weighed["named"].items() if word.split()[0] in named}
        agreed = {word.split()[0] for word, weight in found.items() if sign * weight > 0}
        ours = ", ".join(f"{word} {weight:+.2f}" for word, weight in found.items()) or "None kept"
        if rest := [word for word in named if word not in agreed]:
            ours += f". Not weighed {way} in title or body: {', '.join(rest)}"
        claim = f"For interest, the SVM weighs {way} {', '.join(named)}."
        findings.append(Finding(claim, f"{ours}.", not rest))
    pairs = zip(weighed["up"].items(), weighed["down"].items(), strict=True)
    rows = ([up, f"{rise:+.2f}", down, f"{fall:+.2f}"] for (up, rise), (down, fall) in pairs)
    shown = table("Our heaviest words for interest.", ["Up", "Weight", "Down", "Weight"], rows)
    return Section("3. The SVM's words", findings, [shown])


def _fewer_examples(results: Results) -> Section:
    shares, counts = results["by_percent"], results["by_examples"]
    stated, whole = published.TOP_TEN_BY_PERCENT, shares["100"]["topic_mean"]
    gaps = {str(share): shares[str(share)]["top10"] - it for share, it in stated.items()}
    stable = counts[str(published.STABLE_EXAMPLES)]["topic_mean"]
    findings = [
        Finding(
            f"With {', '.join(f'{share}%' for share in stated)} of the positive examples, the "
            f"SVM's top ten falls to {', '.join(map(str, stated.values()))}.",
            ", ".join(f"{shares[at]['top10']:.1f} ({gap:+.1f})" for at, gap in gaps.items()) + ".",
            all(abs(gap) <= _CLOSE for gap in gaps.values()),
        ),
        Finding(
            f"About {published.STABLE_EXAMPLES} examples make a topic stable (we ask for "
            f"{_STABLE:.0%} of its breakeven with all of them).",
            f"The mean topic has {stable:.1f}, against {whole:.1f} with all.",
            stable >= _STABLE * whole,
        ),
    ]

    def row(name: str, it: Results, theirs: float | None) -> list[str]:
        micro = beside(it["top10"], theirs) if theirs else f"{it['top10']:.1f}"
        return [
            name,
            micro,
            f"{it['lowest']:.1f} to {it['highest']:.1f}",
            f"{it['topic_mean']:.1f}",
        ]

    rows = [
        *(row(f"{share}%", it, stated.get(int(share))) for share, it in shares.items()),
        *(row(f"{count} a topic", it, None) for count, it in reversed(counts.items())),
    ]
    caption = (
        f"True breakeven on the test stories, from the {results['data']['fitting']:,} fitting "
        f"stories with all their negatives. Means of {SAMPLES} samples; C is not chosen again."
    )
    header = ["Positive examples", "Top ten", "Range of samples", "Mean topic"]
    return Section("4. Fewer examples", findings, [table(caption, header, rows)])


def _representations(results: Results) -> Section:
    phrases, plain = results["phrases"], results["svm"]["top10"]
    finding = Finding(
        f"Phrases do not help: {published.PHRASES_CHANGE:+} for the SVM.",
        f"{phrases['svm'] - plain:+.1f}. Our phrases are not parsed: they are the "
        f"{phrases['pairs']:,} frequent word pairs, found in {FREQUENT_PAIR} or more stories.",
        phrases["svm"] <= plain,
    )
    rows = (
        [f"{TITLES[name]}, {features}", f"{it:.1f}", f"{it - results[name]['top10']:+.1f}"]
        for name, features, it in (
            ("svm", "words and word pairs", phrases["svm"]),
            ("naive_bayes", "words and word pairs", phrases["naive_bayes"]),
            ("svm", "counts of 0, 1 and 2 or more", results["counts"]["svm"]),
        )
    )
    caption = "True breakeven. The paper also tried counts; its figure is not at hand."
    shown = table(caption, ["Features", "Top ten", "Against binary words"], rows)
    return Section("5. Phrases and counts", [finding], [shown])


def _titles(names: Iterable[str]) -> str:
    return ", ".join(TITLES[name] for name in names)
