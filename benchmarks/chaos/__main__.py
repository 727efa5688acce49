"""python -m benchmarks.chaos: exits 0 if both modes pass and the sabotaged daemon is caught.

SIGTERM ends the run early: it finishes the fault in hand, and audits what was sent so far.
"""

import argparse
import os
import shutil
import signal
import sys
import tempfile
import threading
import time
import traceback
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from benchmarks.chaos.audit import Audit
from benchmarks.chaos.commit_first import kill_in_mid_batch
from benchmarks.chaos.schedule import FAULTS, ROUND, Episode, kind_of, schedule
from benchmarks.chaos.stage import Stage, chaos_cluster
from benchmarks.chaos.trial import Outcome, Trial, finish, play, staged, train_models

_show = partial(print, flush=True)


def main() -> int:
    options = _options()
    episodes = schedule(options.faults, options.seed)
    if options.fault is not None:
        episodes = [(FAULTS[name],) for name in options.fault or FAULTS]
    trial = Trial(surge=-(-options.messages // sum(map(len, episodes))), seed=options.seed)
    folder = Path(tempfile.mkdtemp(prefix="router-chaos-"))
    _show(f"The logs are in {folder}, and stay there if the run fails.")
    models, is_sound = train_models(folder), True
    with chaos_cluster(folder / "kafka") as cluster:
        if options.only != "faults":
            control = kill_in_mid_batch(cluster, models, folder / "commit_first")
            _show("\nA daemon that commits before it sends must fail the audit.")
            _show_audits([control])
            is_sound &= control.audit.lost > 0
        if options.only != "commit_first":
            with staged(trial, cluster, models, folder / "faults") as stage:
                recovered = _play_all(episodes, stage)
                outcomes = finish(stage)
            _show(f"\nRecovered from {sum(map(len, recovered))} faults.")
            _show_audits(outcomes)
            _show_faults(recovered, outcomes)
            is_sound &= recovered == episodes and all(outcome.passes for outcome in outcomes)
    if is_sound and not options.keep:
        shutil.rmtree(folder)
    return 0 if is_sound else 1


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chaos", description=__doc__)
    parser.add_argument("--messages", type=int, default=1_000_000, help="at least this many")
    parser.add_argument(
        "--faults", type=int, default=2 * ROUND, help=f"every {ROUND} hold each kind"
    )
    parser.add_argument(
        "--fault", choices=FAULTS, nargs="*", help="just these, in order; or alone, each kind once"
    )
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", choices=["faults", "commit_first"])
    parser.add_argument("--keep", action="store_true", help="keep the logs of a run that passes")
    options = parser.parse_args()
    if min(options.messages, options.faults) < 1:
        parser.error("--messages and --faults must be at least 1")
    return options


def _play_all(episodes: Sequence[Episode], stage: Stage) -> list[Episode]:
    """Returns those that the fleets recovered from. Any other fails the run, after the audit."""
    stopping, recovered = threading.Event(), []
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    for episode in episodes:
        if stopping.is_set():
            break
        started = time.monotonic()
        try:
            play(episode, stage)
        except Exception:
            traceback.print_exc()
        else:
            recovered.append(episode)
        names = " + ".join(fault.__name__ for fault in episode)
        repeats = " and ".join(str(watcher.repeats.total()) for watcher in stage.watchers)
        _show(
            f"{time.strftime('%X')} {names} took {time.monotonic() - started:.0f} s; "
            f"{stage.feeder.sent} sent, {repeats} repeated; load {os.getloadavg()[0]:.1f}"
        )
    return recovered


def _show_audits(outcomes: Sequence[Outcome]) -> None:
    heading = ["", *(name.replace("_", " ").capitalize() for name in Audit._fields), "Audit"]
    rows = [
        [f"`{o.delivery}`", *(f"{count:,}" for count in o.audit), "Passes" if o.passes else "Fails"]
        for o in outcomes
    ]
    _show_table(heading, rows)


def _show_faults(episodes: Sequence[Episode], outcomes: Sequence[Outcome]) -> None:
    heading = ["Fault", "Times"]
    heading += [
        f"{what}, `{o.delivery}`" for what in ("Repeats", "Longest stall") for o in outcomes
    ]
    rows = [
        [
            f"`{kind}`",
            str(times),
            *(f"{outcome.repeats[kind]:,}" for outcome in outcomes),
            *(f"{outcome.longest_stall[kind]:.1f} s" for outcome in outcomes),
        ]
        for kind, times in sorted(Counter(map(kind_of, episodes)).items())
    ]
    _show_table(heading, rows)


def _show_table(heading: list[str], rows: list[list[str]]) -> None:
    lines = [f"| {' | '.join(cells)} |" for cells in (heading, *rows)]
    _show("", lines[0], "|---" * len(heading) + "|", *lines[1:], sep="\n")


if __name__ == "__main__":
    sys.exit(main())
