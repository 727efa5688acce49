"""Both papers from start to end."""

import json
import platform
import time
from importlib.metadata import version
from pathlib import Path

from threadpoolctl import threadpool_limits

from router.errors import RouterError
from router.storage.atomic import PUBLIC, write_files
from router.studies import dumais, lee, published
from router.studies.report.page import page
from router.studies.samples import Results, Sides, topics_of
from router.training.datasets import reuters
from router.training.datasets.example import Example
from router.training.train.trainer import Progress

VERSION = 1  # of results.json
_DUMAIS_SHARE = 0.7  # of the work


def reproduce(data: Path, out: Path, progress: Progress) -> Results:
    """Write `results.json` and `report.html` into `out`."""
    start = time.process_time()
    progress("Reading Reuters", 0)
    modapte, r90 = _read_reuters(data)
    out.mkdir(parents=True, exist_ok=True)  # a bad path should fail before the work, not after it
    with threadpool_limits(1):  # idle threads would count in the training times
        results: Results = {
            "version": VERSION,
            "dumais": dumais.study(modapte, _scaled(progress, _DUMAIS_SHARE)),
            "lee": lee.study(r90, _scaled(progress, 1 - _DUMAIS_SHARE)),
        }
    results["run"] = {
        "processor_seconds": time.process_time() - start,
        "machine": platform.machine(),
        "python": platform.python_version(),
        "scikit_learn": version("scikit-learn"),
    }
    figures = json.dumps(results, indent=1, allow_nan=False)
    write_files({out / "results.json": figures.encode()}, PUBLIC)
    write_files({out / "report.html": page(results).encode()}, PUBLIC)
    return results


def _read_reuters(path: Path) -> tuple[Sides, Sides]:
    """ModApte and R90."""
    stories = sorted(reuters.stories(path), key=lambda story: (len(story.id), story.id))
    modapte, r90 = (
        Sides(*([Example(it.message, it.topics) for it in side] for side in split(stories)))
        for split in (reuters.modapte, reuters.r90)
    )
    for side, examples in zip(("training", "test"), modapte, strict=True):
        held = topics_of(examples)
        if lacking := [topic for topic in published.TOP_TEN if topic not in held]:
            raise RouterError(
                f"{path}: has no ModApte {side} story on {', '.join(lacking)}; "
                "give the whole Reuters-21578 archive or folder"
            )
    return modapte, r90


def _scaled(progress: Progress, part: float) -> Progress:
    return lambda stage, share: progress(stage, part * share)
