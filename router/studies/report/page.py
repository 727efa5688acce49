"""The report's headline figures, and the whole page from the templates beside this file."""

import jinja2

from router.model.contents import MACHINES
from router.studies import methods, published
from router.studies.dumais import SAMPLES, WORD_LISTS
from router.studies.methods import TITLES
from router.studies.report import findings, plots
from router.studies.samples import Results
from router.training.train.evidence import SMOOTHING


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
    dumais = results["dumais"]
    return templates.get_template("page.html").render(
        results,
        headlines=headlines(results),
        findings=findings.findings(dumais, results["lee"]),
        true_breakeven=findings.breakevens(dumais, at_thresholds=False),
        papers_measure=findings.breakevens(dumais, at_thresholds=True),
        fastest_first=findings.fastest_first(dumais),
        start_name=findings.start_name,
        methods=methods,
        plots=plots,
        published=published,
        zip=zip,
        CLOSE_POINTS=findings.CLOSE_POINTS,
        MACHINES=MACHINES,
        SAMPLES=SAMPLES,
        SMOOTHING=SMOOTHING,
        TITLES=TITLES,
        TOTALS=findings.TOTALS,
        WORD_LISTS=WORD_LISTS,
    )


def headlines(results: Results) -> list[tuple[str, str, str, str]]:
    """A header, then a row a figure."""
    rows = [("Figure", "Ours", "Paper", "Difference")]
    for key, name in (("top10", "top ten"), ("all", "all topics")):
        for method, theirs in published.BREAKEVEN[key].items():
            ours = results["dumais"][method][key]
            rows.append(_row(f"{TITLES[method]}: breakeven, {name}", ours, theirs, 1))
    usual = published.USUAL_THRESHOLD
    for machine in MACHINES:
        for key, name, decimals in (("words", "words read", 1), ("error_percent", "error %", 2)):
            ours = results["lee"][machine][str(usual)][key]
            theirs = published.LEE[machine][key][published.THRESHOLDS.index(usual)]
            start = results["lee"]["chosen_start"][machine]
            title = f"{TITLES[machine]} at {usual}, from {start}: {name}"
            rows.append(_row(title, ours, theirs, decimals))
    return rows


def _row(name: str, ours: float, theirs: float | None, decimals: int) -> tuple[str, str, str, str]:
    shown = f"{ours:.{decimals}f}"
    if theirs is None:
        return name, shown, "none", ""
    return name, shown, str(theirs), f"{float(shown) - theirs:+.{decimals}f}"
