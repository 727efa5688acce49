"""The report's part on Lee."""

import numpy as np

from router.model.contents import MACHINES, Machine
from router.studies import published
from router.studies.lee import DEFINED_START, STARTS
from router.studies.methods import HIDDEN_UNITS, NEIGHBOURS, NET_WORDS, TITLES
from router.studies.published import THRESHOLDS, USUAL_THRESHOLD
from router.studies.report import markup
from router.studies.report.markup import Finding, Section, beside, picture, table
from router.studies.splits import Results
from router.training.train.evidence import SMOOTHING

TITLE = "Lee (2001): Fast Text Classification Using Sequential Sampling Processes"
_USUAL = str(USUAL_THRESHOLD)
_CLOSE = 0.25  # of the published figure
_CLOSE_SHARE = 0.05  # of precision or recall
_ALMOST_90 = 85
_FIGURES = {"words": "words", "error_percent": "error %"}
_QUALITY = {
    "precision": "Precision",
    "recall": "Recall",
    "micro_f1": "Micro-F1",
    "macro_f1": "Macro-F1",
}


def method(results: Results) -> list[str]:
    data = results["data"]
    starts = (
        f"{TITLES[machine]}: {_start(machine, results['chosen_start'][machine])}; it errs "
        f"{errors['prior']:.2f}% from the prior and {errors['zero']:.2f}% from zero."
        for machine, errors in results["validation_error_by_start"].items()
    )
    return [
        f"The paper names no topic set. We use R90, as its baselines did: {data['train']:,} "
        f"training and {data['test']:,} test stories, {data['topics']} topics. As a-z words, a "
        f"test story averages {results['mean_words']:.0f}; the paper has about "
        f"{published.MEAN_WORDS}.",
        f"The paper names no smoothing. We add {SMOOTHING} to each count, and so to the totals.",
        "Both machines run on the daemon's own compiled kernels. The paper starts the walk from "
        "the log prior odds and the accumulator from zero, but its equal figures at threshold 0 "
        "suggest that its own runs used no prior. So the first tables give both starts.",
        "Every other figure, the headlines too, uses the start that errs less at threshold "
        f"{_USUAL} on the last quarter of the training stories. {' '.join(starts)}",
        "The walk's confidence falls with the words read; we take one over their number.",
        "The paper quotes its baselines from Yang and Liu (1999). We train our own and do not "
        f"have their exact figures: a tf-idf SVM, kNN with {NEIGHBOURS} neighbours, least squares "
        f"with a ridge, a net of {HIDDEN_UNITS} hidden units on {NET_WORDS:,} words, and the naive "
        "Bayes above. Only their thresholds are tuned, on the last quarter of the training "
        "stories.",
    ]


def sections(results: Results) -> list[Section]:
    parts = (_words_and_error, _evidence, _quality, _confidence, _effort, _story)
    return [part(results) for part in parts]


def _words_and_error(results: Results) -> Section:
    findings = [
        *(_at_usual(results, machine) for machine in MACHINES),
        *(_closeness(results, machine, start) for machine in MACHINES for start in STARTS),
    ]
    return Section("Words read and error", findings, [_table(results, it) for it in MACHINES])


def _closeness(results: Results, machine: Machine, start: str) -> Finding:
    runs, theirs = results["starts"][start][machine], published.LEE[machine]
    far = []
    for key, name in _FIGURES.items():
        changes = {
            level: runs[str(level)][key] / figure - 1
            for level, figure in zip(THRESHOLDS, theirs[key], strict=True)
        }
        if listed := [f"{it:+.0%} at {at}" for at, it in changes.items() if abs(it) > _CLOSE]:
            far.append(f"{name.removesuffix(' %')} {', '.join(listed)}")
    return Finding(
        f"{TITLES[machine]}: the words and errors of its table, at every threshold.",
        f"From {_start(machine, start)}. Over {_CLOSE:.0%} away: {'; '.join(far) or 'none'}.",
        not far,
    )


def _at_usual(results: Results, machine: Machine) -> Finding:
    ours, at = results[machine][_USUAL], THRESHOLDS.index(USUAL_THRESHOLD)
    theirs = {key: figures[at] for key, figures in published.LEE[machine].items()}
    starts = ((_start(machine, it), results["starts"][it][machine][_USUAL]) for it in STARTS)
    return Finding(
        f"{TITLES[machine]} at {_USUAL}: {theirs['words']} words and "
        f"{theirs['error_percent']}% error (we ask for within {_CLOSE:.0%}).",
        " ".join(
            f"From {start}: {it['words']:.1f} and {it['error_percent']:.2f}%."
            for start, it in starts
        ),
        all(abs(ours[key] / theirs[key] - 1) <= _CLOSE for key in theirs),
    )


def _table(results: Results, machine: Machine) -> str:
    columns = [(start, key) for key in _FIGURES for start in STARTS]
    header = ["Threshold", *(f"{_FIGURES[key].capitalize()}, from {it}" for it, key in columns)]
    rows = (
        [
            str(level),
            *(
                beside(
                    results["starts"][start][machine][str(level)][key],
                    published.LEE[machine][key][at],
                    2,
                )
                for start, key in columns
            ),
        ]
        for at, level in enumerate(THRESHOLDS)
    )
    return table(f"{TITLES[machine]}: means over pairs of story and topic.", header, rows)


def _start(machine: Machine, start: str) -> str:
    name = "the prior" if start == "prior" else start
    return f"{name}, {'as' if start == DEFINED_START[machine] else 'not as'} the paper defines it"


def _evidence(results: Results) -> Section:
    sizes, own = results["evidence"]["every_topic"], results["evidence"]["own_topics"]
    findings = [
        Finding(
            "Mean absolute evidence is highest at the start of a text.",
            f"{sizes[0]:.2f} in the first twentieth, and at most {max(sizes[1:]):.2f} later. "
            f"For a story's own topics alone, {own[0]:.2f} and {max(own[1:]):.2f}.",
            sizes[0] == max(sizes),
        ),
        Finding(
            "It rises a little at the very end.",
            f"{sizes[-1]:.2f} in the last twentieth, after {sizes[-2]:.2f} in the one before. "
            "We keep the sign-off “Reuter”, which ends most stories and says little.",
            sizes[-1] > sizes[-2],
        ),
    ]
    plot = picture(markup.evidence(results), "Evidence by place, over all test stories.")
    return Section("1. Where the evidence is", findings, [plot])


def _quality(results: Results) -> Section:
    usual, baselines = [results[it][_USUAL] for it in MACHINES], list(results["baselines"].values())
    low, high = published.MACHINE_PRECISION

    def span(runs: list[Results], key: str) -> str:
        return " and ".join(f"{it[key]:.3f}" for it in runs)

    recall = float(np.median([it["recall"] for it in baselines]))
    precision = float(np.median([it["precision"] for it in baselines]))
    findings = [
        Finding(
            f"At {_USUAL}, the machines' recall matches the baselines' (we ask for their median, "
            f"within {_CLOSE_SHARE}).",
            f"{span(usual, 'recall')}, against a median of {recall:.2f}.",
            all(abs(it["recall"] - recall) <= _CLOSE_SHARE for it in usual),
        ),
        Finding(
            f"At {_USUAL}, their precision is {low} to {high}, against the baselines' "
            f"{published.BASELINE_PRECISION}.",
            f"{span(usual, 'precision')}, against a median of {precision:.2f}.",
            all(low <= round(it["precision"], 1) <= high for it in usual)
            and abs(precision - published.BASELINE_PRECISION) <= _CLOSE_SHARE,
        ),
    ]
    runs = {f"{TITLES[it]} at {_USUAL}": results[it][_USUAL] for it in MACHINES}
    runs |= {TITLES[name]: it for name, it in results["baselines"].items()}
    rows = ([name, *(f"{it[key]:.3f}" for key in _QUALITY)] for name, it in runs.items())
    evidence = [
        picture(markup.precision_and_recall(results), "By threshold, beside the baselines."),
        table("On the R90 test stories.", ["Method", *_QUALITY.values()], rows),
    ]
    return Section("2. Precision, recall and F1", findings, evidence)


def _confidence(results: Results) -> Section:
    outcomes = results["confidence"]
    totals, walk = (
        {name: np.nan if it["confidence"] is None else it["confidence"] for name, it in own.items()}
        for own in (outcomes["accumulator"], outcomes["random_walk"])
    )

    def separates(mean: dict[str, float]) -> bool:
        right, wrong = ("hit", "correct_rejection"), ("miss", "false_alarm")
        return all(mean[one] > mean[other] for one in right for other in wrong)

    def listed(mean: dict[str, float]) -> str:
        return ", ".join(f"{name.replace('_', ' ')} {it:.2f}" for name, it in mean.items())

    findings = [
        Finding(
            "The accumulator is confident on hits and correct rejections, and unsure on misses "
            "and false alarms.",
            f"Mean confidence: {listed(totals)}.",
            separates(totals),
        ),
        Finding(
            "The walk's confidence does not separate them, and is higher on misses than on hits.",
            f"Mean confidence: {listed(walk)}.",
            not separates(walk) and walk["miss"] > walk["hit"],
        ),
    ]
    rows = (
        [f"{TITLES[machine]}, {name.replace('_', ' ')}", f"{it['pairs']:,}", f"{it['words']:.1f}"]
        for machine, own in outcomes.items()
        for name, it in own.items()
        if it["pairs"]
    )
    shown = table(f"At threshold {_USUAL}.", ["Outcome", "Pairs", "Mean words read"], rows)
    return Section("3. Confidence", findings, [shown])


def _effort(results: Results) -> Section:
    curves = results["effort"]
    totals = curves["accumulator"]
    early = ", ".join(f"{TITLES[name]} {it['found_within_5']:.1f}%" for name, it in curves.items())
    findings = [
        Finding(
            "Both machines find almost 90% of the relevant pairs in the first 5% of the list "
            f"(we ask for {_ALMOST_90}%).",
            f"{early}.",
            all(it["found_within_5"] >= _ALMOST_90 for it in curves.values()),
        ),
        Finding(
            "The accumulator finds them all within 20% of the list.",
            f"It finds {totals['found_within_20']:.1f}% there, and the last at "
            f"{totals['effort_for_all']:.0f}%.",
            totals["effort_for_all"] <= 20,
        ),
    ]
    caption = f"At threshold {_USUAL}: all pairs, listed from the surest yes to the surest no."
    return Section("4. Effort and reward", findings, [picture(markup.effort(results), caption)])


def _story(results: Results) -> Section:
    told = results["story"]
    caption = (
        f"Test story {told['id']} (“{' '.join(told['words'][:8])} …”) on {told['topic']}, "
        f"read to its end. A machine stops where it first meets a dotted line, at {_USUAL}. "
        "The walk's largest steps are named."
    )
    return Section("One story", [], [picture(markup.story(told), caption)])
