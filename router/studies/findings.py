"""Each claim of the two papers, checked against our results."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from router.model.contents import MACHINES, Machine
from router.studies import published
from router.studies.dumais import FREQUENT_PAIR
from router.studies.lee import DEFINED_START, STARTS
from router.studies.published import (
    BREAKEVEN,
    DUMAIS_METHODS,
    THRESHOLDS,
    TITLES,
    USUAL_THRESHOLD,
    Results,
)

TOTALS = {"top10": "Top ten", "all": "All topics"}
_USUAL = str(USUAL_THRESHOLD)

# How near we must come for a claim to hold.
CLOSE_POINTS = 1  # of breakeven, over many topics
_CLOSE_IN_TOPIC = 5
_STABLE = 0.9  # of the breakeven with every example
_CLOSE_TO_LEE = 0.25  # of his figure
_CLOSE_SHARE = 0.05  # of precision or recall
_ALMOST_90 = 85


class Finding(NamedTuple):
    claim: str
    ours: str
    holds: bool


def findings(dumais: Results, lee: Results) -> dict[str, list[Finding]]:
    """By section of the report, which is named after its function."""
    of_dumais = _breakeven, _times, _grain, _interest, _fewer_examples, _phrases
    of_lee = _words_and_error, _evidence, _quality, _confidence, _effort
    sections = {it: it(dumais) for it in of_dumais} | {it: it(lee) for it in of_lee}
    return {it.__name__.removeprefix("_"): list(found) for it, found in sections.items()}


def breakevens(dumais: Results, *, at_thresholds: bool) -> dict[str, dict[str, float]]:
    """By method, then by row of the paper's table."""
    columns = {}
    for name in DUMAIS_METHODS:
        measured = dumais[name]["at_thresholds"] if at_thresholds else dumais[name]
        columns[name] = measured["topics"] | {total: measured[total] for total in TOTALS}
    return columns


def fastest_first(dumais: Results) -> tuple[str, ...]:
    return tuple(sorted(DUMAIS_METHODS, key=lambda name: dumais[name]["training_seconds_a_topic"]))


def start_name(machine: Machine, start: str) -> str:
    name = "the prior" if start == "prior" else start
    return f"{name}, {'as' if start == DEFINED_START[machine] else 'not as'} the paper defines it"


def _titles(names: Iterable[str]) -> str:
    return ", ".join(TITLES[name] for name in names)


def _breakeven(dumais: Results) -> Iterator[Finding]:
    true, papers = breakevens(dumais, at_thresholds=False), breakevens(dumais, at_thresholds=True)
    order = tuple(sorted(DUMAIS_METHODS, key=lambda name: true[name]["top10"]))
    claim = f"On the top ten, from worst to best: {_titles(DUMAIS_METHODS)}."
    yield Finding(claim, f"{_titles(order)}.", order == DUMAIS_METHODS)
    yield from (_method_reaches(name, true[name], papers[name]) for name in DUMAIS_METHODS)


def _method_reaches(name: str, true: dict[str, float], papers: dict[str, float]) -> Finding:
    theirs = {row: it for row in BREAKEVEN if (it := BREAKEVEN[row][name]) is not None}
    totals = [row for row in TOTALS if row in theirs]
    gaps = {topic: true[topic] - theirs[topic] for topic in published.TOP_TEN}
    far = [f"{topic} {gap:+.1f}" for topic, gap in gaps.items() if abs(gap) > _CLOSE_IN_TOPIC]

    def both(ours: dict[str, float]) -> str:
        return " and ".join(f"{ours[row]:.1f} ({ours[row] - theirs[row]:+.1f})" for row in totals)

    stated = " and ".join(f"{theirs[row]} ({TOTALS[row].lower()})" for row in totals)
    ours = (
        f"{both(true)} by true breakeven; {both(papers)} by the paper's measure. Topics over "
        f"{_CLOSE_IN_TOPIC} points away: {', '.join(far) or 'none'}."
    )
    if max(gaps.values()) < 0 and true["top10"] > theirs["top10"]:
        ours += (
            " Ours is lower on each of the ten and yet higher on them together, so the paper's "
            "total is not the micro-average of its rows."
        )
    widest = max(abs(it[row] - theirs[row]) for it in (true, papers) for row in totals)
    return Finding(f"{TITLES[name]} reaches {stated}.", ours, round(widest, 1) <= CLOSE_POINTS)


def _times(dumais: Results) -> Iterator[Finding]:
    order = fastest_first(dumais)
    yield Finding(
        f"Training time, fastest first: {_titles(published.FASTEST_FIRST)}.",
        f"{_titles(order)}. Times belong to an implementation as much as to a method; our "
        "SMO is LIBSVM's, which has no shortcut for a linear kernel.",
        order == published.FASTEST_FIRST,
    )
    selection = dumais["selection_seconds_a_topic"]
    dearer = [name for name in order if dumais[name]["training_seconds_a_topic"] >= selection]
    ours = f"Selection takes {1e3 * selection:.1f} ms a topic. Dearer: {_titles(dearer) or 'none'}."
    yield Finding("Selecting features costs more than training any method.", ours, not dearer)
    extraction = 1e6 * dumais["extraction_seconds_a_story"]
    classifying = 1e6 * dumais["svm"]["classifying_seconds_a_story"]
    yield Finding(
        "Extracting words costs far more than classifying (we ask for five times).",
        f"{extraction:.0f} µs a story with a compiled tokenizer, against {classifying:.0f} µs "
        f"for the SVMs of all {dumais['data']['topics']} topics.",
        extraction >= 5 * classifying,
    )


def _grain(dumais: Results) -> Iterator[Finding]:
    others = [dumais[name]["grain_precision"] for name in DUMAIS_METHODS if name != "svm"]
    lead = np.array(dumais["svm"]["grain_precision"]) - np.max(others, axis=0)
    ours = f"It is ahead or level at {np.sum(lead >= 0)} of {len(lead)} levels of recall"
    if lead.min() < 0:
        recall = dumais["grain_recall"][lead.argmin()]
        ours += f", and at worst {-lead.min():.3f} behind in precision, at recall {recall:.2f}"
    yield Finding("For grain, the SVM is ahead throughout.", f"{ours}.", bool(lead.min() >= 0))


def _interest(dumais: Results) -> Iterator[Finding]:
    weights = dumais["interest"]["named"]
    for way, sign in (("up", 1), ("down", -1)):
        named = published.INTEREST_WORDS[way]
        found = {word: it for word, it in weights.items() if word.split()[0] in named}
        agreed = {word.split()[0] for word, weight in found.items() if sign * weight > 0}
        ours = ", ".join(f"{word} {weight:+.2f}" for word, weight in found.items()) or "None kept"
        if rest := [word for word in named if word not in agreed]:
            ours += f". Not weighed {way} in title or body: {', '.join(rest)}"
        claim = f"For interest, the SVM weighs {way} {', '.join(named)}."
        yield Finding(claim, f"{ours}.", not rest)


def _fewer_examples(dumais: Results) -> Iterator[Finding]:
    shares, stated = dumais["by_percent"], published.TOP_TEN_BY_PERCENT
    gaps = {str(share): shares[str(share)]["top10"] - it for share, it in stated.items()}
    yield Finding(
        f"With {', '.join(f'{share}%' for share in stated)} of the positive examples, the "
        f"SVM's top ten falls to {', '.join(map(str, stated.values()))}.",
        ", ".join(f"{shares[at]['top10']:.1f} ({gap:+.1f})" for at, gap in gaps.items()) + ".",
        all(abs(gap) <= CLOSE_POINTS for gap in gaps.values()),
    )
    whole = shares["100"]["topic_mean"]
    stable = dumais["by_examples"][str(published.STABLE_EXAMPLES)]["topic_mean"]
    yield Finding(
        f"About {published.STABLE_EXAMPLES} examples make a topic stable (we ask for "
        f"{_STABLE:.0%} of its breakeven with all of them).",
        f"The mean topic has {stable:.1f}, against {whole:.1f} with all.",
        stable >= _STABLE * whole,
    )


def _phrases(dumais: Results) -> Iterator[Finding]:
    phrases, plain = dumais["phrases"], dumais["svm"]["top10"]
    yield Finding(
        f"Phrases do not help: {published.PHRASES_CHANGE:+} for the SVM.",
        f"{phrases['svm'] - plain:+.1f}. Our phrases are not parsed: they are the "
        f"{phrases['pairs']:,} frequent word pairs, found in {FREQUENT_PAIR} or more stories.",
        phrases["svm"] <= plain,
    )


def _words_and_error(lee: Results) -> Iterator[Finding]:
    yield from (_at_usual_threshold(lee, machine) for machine in MACHINES)
    yield from (_at_every_threshold(lee, it, start) for it in MACHINES for start in STARTS)


def _at_usual_threshold(lee: Results, machine: Machine) -> Finding:
    ours, at = lee[machine][_USUAL], THRESHOLDS.index(USUAL_THRESHOLD)
    theirs = {key: figures[at] for key, figures in published.LEE[machine].items()}
    starts = ((start_name(machine, it), lee["starts"][it][machine][_USUAL]) for it in STARTS)
    runs = (f"From {how}: {it['words']:.1f} and {it['error_percent']:.2f}%." for how, it in starts)
    return Finding(
        f"{TITLES[machine]} at {_USUAL}: {theirs['words']} words and "
        f"{theirs['error_percent']}% error (we ask for within {_CLOSE_TO_LEE:.0%}).",
        " ".join(runs),
        all(abs(ours[key] / theirs[key] - 1) <= _CLOSE_TO_LEE for key in theirs),
    )


def _at_every_threshold(lee: Results, machine: Machine, start: str) -> Finding:
    runs, far = lee["starts"][start][machine], []
    for key, theirs in published.LEE[machine].items():
        gaps = {at: runs[str(at)][key] / it - 1 for at, it in zip(THRESHOLDS, theirs, strict=True)}
        if listed := [f"{it:+.0%} at {at}" for at, it in gaps.items() if abs(it) > _CLOSE_TO_LEE]:
            far.append(f"{key.removesuffix('_percent')} {', '.join(listed)}")
    claim = f"{TITLES[machine]}: the words and errors of its table, at every threshold."
    away = f"Over {_CLOSE_TO_LEE:.0%} away: {'; '.join(far) or 'none'}."
    return Finding(claim, f"From {start_name(machine, start)}. {away}", not far)


def _evidence(lee: Results) -> Iterator[Finding]:
    sizes, own = lee["evidence"]["every_topic"], lee["evidence"]["own_topics"]
    yield Finding(
        "Mean absolute evidence is highest at the start of a text.",
        f"{sizes[0]:.2f} in the first twentieth, and at most {max(sizes[1:]):.2f} later. "
        f"For a story's own topics alone, {own[0]:.2f} and {max(own[1:]):.2f}.",
        sizes[0] == max(sizes),
    )
    yield Finding(
        "It rises a little at the very end.",
        f"{sizes[-1]:.2f} in the last twentieth, after {sizes[-2]:.2f} in the one before. "
        "We keep the sign-off “Reuter”, which ends most stories and says little.",
        sizes[-1] > sizes[-2],
    )


def _quality(lee: Results) -> Iterator[Finding]:
    def compared(key: str) -> tuple[list[float], float, str]:
        """The machines' figures, the baselines' median, and both in words."""
        ours = [lee[machine][_USUAL][key] for machine in MACHINES]
        median = float(np.median([it[key] for it in lee["baselines"].values()]))
        listed = " and ".join(f"{it:.3f}" for it in ours)
        return ours, median, f"{listed}, against a median of {median:.2f}."

    recalls, median, text = compared("recall")
    yield Finding(
        f"At {_USUAL}, the machines' recall matches the baselines' (we ask for their median, "
        f"within {_CLOSE_SHARE}).",
        text,
        all(abs(it - median) <= _CLOSE_SHARE for it in recalls),
    )
    precisions, median, text = compared("precision")
    low, high = published.MACHINE_PRECISION
    yield Finding(
        f"At {_USUAL}, their precision is {low} to {high}, against the baselines' "
        f"{published.BASELINE_PRECISION}.",
        text,
        all(low <= round(it, 1) <= high for it in precisions)
        and abs(median - published.BASELINE_PRECISION) <= _CLOSE_SHARE,
    )


def _confidence(lee: Results) -> Iterator[Finding]:
    def judged(machine: Machine) -> tuple[dict[str, float], str, bool]:
        """The mean by outcome, the same in words, and whether it tells right from wrong."""
        own = {name: it["confidence"] for name, it in lee["confidence"][machine].items()}
        mean = {name: np.nan if it is None else it for name, it in own.items()}
        listed = ", ".join(f"{name.replace('_', ' ')} {it:.2f}" for name, it in mean.items())
        right, wrong = ("hit", "correct_rejection"), ("miss", "false_alarm")
        separates = all(mean[one] > mean[other] for one in right for other in wrong)
        return mean, f"Mean confidence: {listed}.", separates

    mean, ours, separates = judged("accumulator")
    claim = "The accumulator is confident on hits and correct rejections"
    yield Finding(f"{claim}, and unsure on misses and false alarms.", ours, separates)
    mean, ours, separates = judged("random_walk")
    claim = "The walk's confidence does not separate them, and is higher on misses than on hits."
    yield Finding(claim, ours, not separates and mean["miss"] > mean["hit"])


def _effort(lee: Results) -> Iterator[Finding]:
    early = {machine: it["found_within_5"] for machine, it in lee["effort"].items()}
    yield Finding(
        "Both machines find almost 90% of the relevant pairs in the first 5% of the list "
        f"(we ask for {_ALMOST_90}%).",
        ", ".join(f"{TITLES[machine]} {it:.1f}%" for machine, it in early.items()) + ".",
        min(early.values()) >= _ALMOST_90,
    )
    found, last = (lee["effort"]["accumulator"][it] for it in ("found_within_20", "effort_for_all"))
    ours = f"It finds {found:.1f}% there, and the last at {last:.0f}%."
    yield Finding("The accumulator finds them all within 20% of the list.", ours, last <= 20)
