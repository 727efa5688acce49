"""python -m benchmarks.chaos: exits 0 if both modes pass and the sabotaged daemon is caught."""

import argparse
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.chaos.trial import Outcome, Trial, run, schedule, train_models
from tests.support.kafka import Broker

_SABOTAGED = [sys.executable, "-m", "benchmarks.chaos.commit_first"]
_RUNS = "at_least_once", "exactly_once", "commit_first"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chaos", description=__doc__)
    parser.add_argument("--messages", type=int, default=200_000)
    parser.add_argument("--faults", type=int, default=56)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", choices=_RUNS)
    options = parser.parse_args()
    full = options.messages, schedule(options.faults, options.seed), options.seed
    trials = {
        "at_least_once": Trial("at_least_once", *full),
        "exactly_once": Trial("exactly_once", *full),
        "commit_first": Trial("at_least_once", 48_000, ["kill"] * 12, options.seed, _SABOTAGED),
    }

    folder = Path(tempfile.mkdtemp(prefix="router-chaos-"))
    print(f"The logs are in {folder}, and stay there if a run fails.", flush=True)
    models, as_expected = train_models(folder), True
    for name in [options.only] if options.only else _RUNS:
        trial = trials[name]
        with Broker(folder / name / "kafka") as broker:
            outcome = run(trial, broker, models, folder / name)
        passes = outcome.audit.passes(trial.messages, trial.delivery)
        _report(name, trial, outcome, passes)
        as_expected &= outcome.audit.lost > 0 if name == "commit_first" else passes
    if as_expected:
        shutil.rmtree(folder)
    return 0 if as_expected else 1


def _report(name: str, trial: Trial, outcome: Outcome, passes: bool) -> None:
    expectation = ", as it must" if name == "commit_first" and not passes else ""
    print(f"\n{name}: the audit {'passes' if passes else 'FAILS'}{expectation}")
    rows = {
        "faults": f"{len(trial.faults)} with seed {trial.seed}: {dict(Counter(trial.faults))}",
        **outcome.audit._asdict(),
        "batches retried": outcome.logged["waiting to try again"],
        "consumers replaced": outcome.logged["joining the group afresh"],
        "seconds": round(outcome.seconds),
    }
    for label, value in rows.items():
        print(f"  {label.replace('_', ' '):20}{value}", flush=True)


if __name__ == "__main__":
    sys.exit(main())
