"""Fills a manifest with all that held-out data decides."""

from collections.abc import Callable
from concurrent.futures import Executor

import numpy as np
from msgspec.structs import replace

from router.classify.choice import CONFIDENCE, FORCED_CHOICE
from router.config.settings import Settings
from router.config.thresholds import Fallback, Skim
from router.modelfile.model import MACHINES, Machine, Manifest, Tuned
from router.train import calibration
from router.train.held_out import HeldOut
from router.train.levels import CAUTIOUS, SVM_ALONE, Search, settings_for

UNTUNED = Tuned(CAUTIOUS, calibration.USUAL_SKIM, *calibration.EVEN_PRIORITIES)
_LOWEST_CANDIDATE = -0.6  # a score under this is never assigned, unless it is the best


def tune(
    held_out: HeldOut, manifest: Manifest, pool: Executor, advance: Callable[[float], None]
) -> Manifest:
    manifest = _tune_svm(held_out, manifest)
    for machine in MACHINES:
        search = Search(held_out, manifest, machine)
        tuned = replace(UNTUNED, levels=search.choose(search.trials(pool)))
        manifest = _with(manifest, machine, _calibrate(held_out, manifest, machine, tuned))
        advance(1 / len(MACHINES))
    return replace(manifest, held_out=held_out.quality(manifest, Settings()))


def _tune_svm(held_out: HeldOut, manifest: Manifest) -> Manifest:
    lenient = Fallback(threshold=_LOWEST_CANDIDATE, min_probability=0)
    candidates = held_out.run(manifest, SVM_ALONE.model_copy(update={"fallback": lenient}))
    sigmoid = calibration.fit_sigmoid(candidates.figures, candidates.correct, calibration.USUAL_SVM)
    manifest = replace(manifest, svm_sigmoid=sigmoid)
    if manifest.exclusive:
        return manifest
    wanted = np.bincount(held_out.labels.indices, minlength=len(manifest.topics))
    thresholds = calibration.svm_thresholds(candidates, wanted, np.array(manifest.examples))
    return replace(manifest, svm_thresholds=thresholds)


def _calibrate(held_out: HeldOut, manifest: Manifest, machine: Machine, tuned: Tuned) -> Tuned:
    # Forced choices bring in the doubtful cases, which halts alone would never show.
    skimmed = held_out.run(manifest, settings_for(machine, tuned.levels, "forced_choice"))
    sigmoid = calibration.fit_sigmoid(skimmed.figures, skimmed.correct, calibration.USUAL_SKIM)
    tuned = replace(tuned, sigmoid=sigmoid)
    routed = held_out.run(_with(manifest, machine, tuned), Settings(skim=Skim(machine=machine)))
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
