"""Both papers from start to end, and a self-contained page that is made from the results alone."""

import json
import platform
import time
from importlib.metadata import version
from pathlib import Path

import jinja2
from threadpoolctl import threadpool_limits

from router.errors import RouterError
from router.storage.atomic import PUBLIC, write_files
from router.studies import dumais, findings, lee, methods, plots, published
from router.studies.published import TITLES, Results
from router.studies.samples import Sides, topics_of
from router.training.datasets import reuters
from router.training.datasets.example import Example
from router.training.train.evidence import SMOOTHING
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
        of_dumais = dumais.study(modapte, lambda stage, it: progress(stage, it * _DUMAIS_SHARE))
        of_lee = lee.study(r90, lambda stage, it: progress(stage, it * (1 - _DUMAIS_SHARE)))
    results: Results = {"version": VERSION, "dumais": of_dumais, "lee": of_lee}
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
    stories = sorted(reuters.stories(path), key=lambda story: story.message.id.zfill(9))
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


def page(results: Results) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("router.studies", "report"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters |= {
        "fixed": lambda figure, decimals: f"{figure:.{decimals}f}",
        "number": "{:,}".format,
        "title_of": TITLES.get,
    }
    templates.globals |= {"claims": findings, "study": dumais, "methods": methods, "plots": plots}
    templates.globals |= {"published": published, "SMOOTHING": SMOOTHING, "zip": zip}
    found = findings.findings(results["dumais"], results["lee"])
    template = templates.get_template("page.html")
    return template.render(results, headlines=headlines(results), findings=found)


def headlines(results: Results) -> list[tuple[str, str, str, str]]:
    """A header, then a row a figure."""
    rows = [("Figure", "Ours", "Paper", "Difference")]
    for key, name in (("top10", "top ten"), ("all", "all topics")):
        for method, theirs in published.BREAKEVEN[key].items():
            ours = results["dumais"][method][key]
            rows.append(_row(f"{TITLES[method]}: breakeven, {name}", ours, theirs, 1))
    usual = published.USUAL_THRESHOLD
    for machine, printed in published.LEE.items():
        for key, name, decimals in (("words", "words read", 1), ("error_percent", "error %", 2)):
            ours = results["lee"][machine][str(usual)][key]
            theirs = printed[key][published.THRESHOLDS.index(usual)]
            start = results["lee"]["chosen_start"][machine]
            title = f"{TITLES[machine]} at {usual}, from {start}: {name}"
            rows.append(_row(title, ours, theirs, decimals))
    return rows


def _row(name: str, ours: float, theirs: float | None, decimals: int) -> tuple[str, str, str, str]:
    shown = f"{ours:.{decimals}f}"
    if theirs is None:
        return name, shown, "none", ""
    return name, shown, str(theirs), f"{float(shown) - theirs:+.{decimals}f}"
