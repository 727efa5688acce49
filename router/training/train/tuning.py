"""Fills a manifest with all that held-out data decides."""

from collections.abc import Callable
from concurrent.futures import Executor

import numpy as np
from msgspec.structs import replace

from router.config.settings import Settings
from router.config.thresholds import Fallback, Skim
from router.model.contents import MACHINES, Levels, Machine, Manifest, Tuned
from router.pipeline.classify.choice import CONFIDENCE, FORCED_CHOICE
from router.training.train import calibration
from router.training.train.held_out import Unseen
from router.training.train.levels import CAUTIOUS, SVM_ALONE, Search, settings_for

UNTUNED = Tuned(CAUTIOUS, calibration.USUAL_SKIM, *calibration.EVEN_PRIORITIES)
# For evidence that follows from descriptions, which has the same scale whatever the topics.
DESCRIBED: dict[Machine, Tuned] = {
    "accumulator": replace(UNTUNED, levels=Levels(1.6, 0.01, 0.1, 0.0, 30, 400)),
    "random_walk": replace(UNTUNED, levels=Levels(1.0, 0.01, 0.0, 0.0, 30, 400)),
}
_LOWEST_CANDIDATE = -0.6  # a score under this is never assigned, unless it is the best


def tune(
    unseen: Unseen,
    manifest: Manifest,
    budget: float,
    threads: Executor,
    advance: Callable[[float], None],
) -> Manifest:
    manifest = _tune_svm(unseen, manifest)
    for machine in MACHINES:
        search = Search(unseen, manifest, machine)
        tuned = replace(UNTUNED, levels=search.choose(search.trials(threads), budget))
        manifest = _with(manifest, machine, _calibrate(unseen, manifest, machine, tuned))
        advance(1 / len(MACHINES))
    return manifest


def _tune_svm(unseen: Unseen, manifest: Manifest) -> Manifest:
    lenient = Fallback(threshold=_LOWEST_CANDIDATE, min_probability=0)
    settings = SVM_ALONE.model_copy(update={"fallback": lenient})
    candidates = unseen.on_topic.run(manifest, settings)
    sigmoid = calibration.svm_sigmoid(candidates)
    manifest = replace(manifest, svm_sigmoid=sigmoid)
    if manifest.exclusive:
        return manifest
    wanted = np.bincount(unseen.on_topic.labels.indices, minlength=len(manifest.topics))
    thresholds = calibration.svm_thresholds(candidates, wanted, np.array(manifest.examples))
    return replace(manifest, svm_thresholds=thresholds)


def _calibrate(unseen: Unseen, manifest: Manifest, machine: Machine, tuned: Tuned) -> Tuned:
    # Forced choices bring in the doubtful cases, which halts alone would never show.
    forced = settings_for(machine, tuned.levels, "forced_choice")
    sigmoid = calibration.skim_sigmoid(unseen.on_topic.run(manifest, forced))
    tuned = replace(tuned, sigmoid=sigmoid)
    routed = unseen.on_topic.run(
        _with(manifest, machine, tuned), Settings(skim=Skim(machine=machine))
    )
    confidences, priorities = calibration.priority_curve(routed.figures[:, CONFIDENCE])
    return replace(
        tuned,
        confidences=confidences,
        priorities=priorities,
        unknown_share=float(routed.words_unknown.sum() / max(routed.words_read.sum(), 1)),
        fallback_share=float(np.mean(routed.deciders >= FORCED_CHOICE)),
    )


def _with(manifest: Manifest, machine: Machine, tuned: Tuned) -> Manifest:
    return replace(manifest, machines={**manifest.machines, machine: tuned})
