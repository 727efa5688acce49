"""python -m benchmarks.chaos: exits 0 if both modes pass and the sabotaged daemon is caught."""

import argparse
import shutil
import sys
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

from benchmarks.chaos.schedule import FAULTS, ROUND, kind_of, schedule
from benchmarks.chaos.stage import chaos_cluster
from benchmarks.chaos.trial import Outcome, Trial, run, train_models

_DELIVERIES = "at_least_once", "exactly_once"
_SABOTAGED = [sys.executable, "-m", "benchmarks.chaos.commit_first"]

_show = partial(print, flush=True)


def main() -> int:
    options = _options()
    episodes = [(FAULTS[name],) for name in options.fault] or schedule(options.faults, options.seed)
    kills = [(FAULTS["kill_daemon"],)] * 12
    trials = {
        "faults": Trial(_DELIVERIES, options.messages, episodes, options.seed),
        "commit_first": Trial(["at_least_once"], 120_000, kills, options.seed, _SABOTAGED),
    }
    folder = Path(tempfile.mkdtemp(prefix="router-chaos-"))
    _show(f"The logs are in {folder}, and stay there if a run fails.")
    models, as_expected = train_models(folder), True
    with chaos_cluster(folder / "kafka") as cluster:
        for name in [options.only] if options.only else trials:
            for outcome in run(trials[name], cluster, models, folder / name, _show):
                _report(name, trials[name], outcome)
                as_expected &= outcome.audit.lost > 0 if name == "commit_first" else outcome.passes
    if as_expected and not options.keep:
        shutil.rmtree(folder)
    return 0 if as_expected else 1


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chaos", description=__doc__)
    parser.add_argument("--messages", type=int, default=1_000_000, help="at least this many")
    parser.add_argument("--faults", type=int, default=200, help=f"every {ROUND} hold each kind")
    parser.add_argument(
        "--fault", choices=FAULTS, nargs="+", default=[], help="just these, in this order"
    )
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", choices=["faults", "commit_first"])
    parser.add_argument("--keep", action="store_true", help="keep the logs of a run that passes")
    options = parser.parse_args()
    if min(options.messages, options.faults) < 1:
        parser.error("--messages and --faults must be at least 1")
    return options


def _report(name: str, trial: Trial, outcome: Outcome) -> None:
    verdict = "passes" if outcome.passes else "FAILS"
    if name == "commit_first":
        _show(f"\nCommit before send: the audit {verdict}, and it must fail")
    else:
        _show(f"\n{outcome.delivery}: the audit {verdict}")
    for label, value in outcome.audit._asdict().items():
        _show(f"  {label.replace('_', ' '):24}{value:>10,}")
    _show(f"\n  {'fault':24}{'times':>10}{'repeats':>10}{'longest stall':>16}")
    for kind, times in sorted(Counter(map(kind_of, trial.episodes)).items()):
        repeats, stall = outcome.repeats[kind], outcome.longest_stall[kind]
        _show(f"  {kind:24}{times:>10}{repeats:>10,}{stall:>14.1f} s")


if __name__ == "__main__":
    sys.exit(main())
