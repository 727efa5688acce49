"""The headline figures, for the terminal and for the top of the report."""

from router.model.contents import MACHINES
from router.studies import published
from router.studies.methods.catalogue import TITLES
from router.studies.splits import Results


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
