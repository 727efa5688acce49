import json
import random
from copy import deepcopy

import lxml.html
import pytest

from router.studies import published
from router.studies.reproduce import page
from tests.support.commands import router

pytestmark = pytest.mark.slow


def write_reuters(path, topics=published.TOP_TEN):
    """Each topic has words of its own, among words that all share."""
    chance, stories = random.Random(0), []
    for number in range(16 * len(topics)):
        topic = topics[number % len(topics)]
        own = [topic.replace("-", "") + ending for ending in ("", "s", "er")]
        body = " ".join(chance.choices([*own, "the", "said", "year", "rate"], k=30))
        side = "TRAIN" if number < 12 * len(topics) else "TEST"
        stories.append(
            f'<REUTERS TOPICS="YES" LEWISSPLIT="{side}" NEWID="{number}">'
            f"<TOPICS><D>{topic}</D></TOPICS><TEXT><BODY>{body}</BODY></TEXT></REUTERS>"
        )
    path.write_text("\n".join(stories))
    return path


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reproduce")
    router("reproduce", "--data", write_reuters(folder / "r.sgm"), "--out", folder / "new" / "out")
    return folder / "new" / "out"


@pytest.fixture
def results(out):
    return json.loads((out / "results.json").read_text())


def gaps(results):
    listed = lxml.html.fromstring(page(results)).get_element_by_id("gaps").getnext()
    return listed.text_content()


def test_results_hold_the_promised_figures(results):
    for method in published.DUMAIS_METHODS:
        assert results["dumais"][method]["top10"] == results["dumais"][method]["all"] > 90
    for machine in published.LEE:
        runs = results["lee"][machine]
        assert list(runs) == [str(threshold) for threshold in published.THRESHOLDS]
        assert 1 == runs["0"]["words"] < runs["25"]["words"] <= runs["200"]["words"] <= 30
        assert runs["25"]["error_percent"] == 0 < runs["0"]["error_percent"]


def test_the_report_needs_no_other_file_and_owns_up_to_partial_data(out):
    report = lxml.html.parse(out / "report.html").getroot()
    assert len(report.findall(".//img")) == 5
    assert all(link.startswith(("#", "data:")) for _, _, link, _ in report.iterlinks())
    assert "This is not the whole collection" in report.text_content()


def test_a_gap_is_listed_only_while_the_figures_differ(results):
    matching = deepcopy(results)
    for measure in (matching["dumais"]["svm"], matching["dumais"]["svm"]["at_thresholds"]):
        measure.update(top10=92.0, all=87.0)
    assert "SVM reaches 92.0" in gaps(results)
    assert "SVM reaches 92.0" not in gaps(matching)


def test_words_from_the_data_stay_text(results):
    results["lee"]["story"]["words"][0] = '"><script>'
    assert "<script>" not in page(results)


def test_data_without_the_papers_topics_is_refused_by_name(tmp_path):
    data = write_reuters(tmp_path / "r.sgm", published.TOP_TEN[:-1])
    done = router("reproduce", "--data", data, "--out", tmp_path / "out", check=False)
    assert done.returncode == 1
    assert "has no ModApte training story on corn" in done.stderr
