"""The report from top to bottom."""

from router.model.contents import MACHINES
from router.studies import published
from router.studies.methods import TITLES
from router.studies.report import dumais, lee
from router.studies.report.markup import Section, bullets, paragraph, section, table, verdicts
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


_TITLE = "Two papers on text classification, reproduced"
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c1c1c; background: #fff;
  max-width: 56rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin-top: 3rem; border-bottom: 2px solid #ddd } h3 { margin: 2.2rem 0 .6rem }
nav a { margin-right: 1.2rem; color: #0059a0 }
.wide { overflow-x: auto; margin: 1.2rem 0 }
table { border-collapse: collapse; min-width: 60%; font-size: .92rem;
  font-variant-numeric: tabular-nums }
caption, figcaption { text-align: left; color: #555; font-size: .9rem; padding: .3rem 0 }
th, td { padding: .2rem .6rem; border-bottom: 1px solid #e4e4e4; text-align: right }
td { white-space: nowrap } th:first-child { text-align: left } tbody th { font-weight: 400 }
thead th { border-bottom: 2px solid #bbb } small { color: #666; font-size: inherit }
figure { margin: 1.2rem 0 } img { width: 100% }
.findings { list-style: none; padding: 0 } .findings i { color: #555; font-style: normal }
.findings li { display: flex; margin: .4rem 0; padding: .4rem .7rem; border-left: 4px solid }
.findings b { flex: 0 0 3.8rem }
.findings .holds { border-color: #00795a; background: #f1f8f5 }
.findings .gap { border-color: #b84a00; background: #fdf4ec }
"""
_CREDIT = (
    "Data: Reuters-21578, Distribution 1.0, labelled by Reuters Ltd. and Carnegie Group and "
    "prepared by David D. Lewis, for research use only."
)


def page(results: Results) -> str:
    first, second = dumais.sections(results["dumais"]), lee.sections(results["lee"])
    findings = [finding for part in (*first, *second) for finding in part.findings]
    gaps = [finding for finding in findings if not finding.holds]
    header, *rows = headlines(results)
    parts = [
        f"<h1>{_TITLE}</h1>",
        '<nav><a href="#dumais">Dumais and others</a> <a href="#lee">Lee</a> '
        '<a href="#gaps">Every gap</a></nav>',
        _incomplete(results["dumais"]["data"]),
        paragraph(
            f"Of {len(findings)} checks against the papers, {len(findings) - len(gaps)} hold and "
            f"{len(gaps)} show a gap, in either direction. Each verdict is computed from this "
            "run. In the tables, the paper's figure follows ours in [brackets]."
        ),
        table("Headline figures. Our breakeven is the true one, in percent.", header, rows),
        _paper("dumais", dumais.TITLE, dumais.method(results["dumais"]), first),
        _paper("lee", lee.TITLE, lee.method(results["lee"]), second),
        f'<h2 id="gaps">Every gap to the papers</h2>{verdicts(gaps)}',
        f"<h2>This run</h2>{paragraph(_run(results['run']))}{paragraph(_CREDIT)}",
    ]
    body = "\n".join(parts)
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{_TITLE}</title><style>{_STYLE}</style></head><body>\n{body}\n</body></html>\n"
    )


def _paper(anchor: str, title: str, method: list[str], sections: list[Section]) -> str:
    heading = f'<h2 id="{anchor}">{title}</h2><h3>Method, and where it departs from the paper</h3>'
    return heading + bullets(method) + "\n".join(map(section, sections))


def _incomplete(data: Results) -> str:
    if (data["train"], data["test"]) == published.MODAPTE:
        return ""
    train, test = published.MODAPTE
    return (
        f"<p><strong>This is not the whole collection: ModApte has {train:,} training and "
        f"{test:,} test stories, and this data has {data['train']:,} and {data['test']:,}. "
        "The figures cannot be compared with the papers'.</strong></p>"
    )


def _run(run: Results) -> str:
    return (
        f"Written by router reproduce in {run['processor_seconds']:.0f} s of processor time on one "
        f"{run['machine']} core, with Python {run['python']} and scikit-learn "
        f"{run['scikit_learn']}. Every figure is also in results.json."
    )
