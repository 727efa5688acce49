import json

from benchmarks import shapes
from tests.support.commands import router
from tests.support.kafka import headers
from tests.support.toy import WORDS, story


def test_news_records_and_a_rule_give_the_decisions_that_classify_gives(site, toy_model):
    stories = [
        {**story(topic, number), "id": f"{index}{number:03}"}
        for index, topic in enumerate(WORDS)
        for number in range(200)
    ]
    records = [shapes.news(json.dumps(it).encode()) for it in stories]
    author = json.loads(records[0])["author"]
    rule = {"name": "columnist", "when": {"sender": author}, "force": "opinion"}
    config = site.config(toy_model, rules=[rule], output={"topic": site.out, "value": "decision"})
    (site.folder / "news.jsonl").write_bytes(b"\n".join(records))
    site.broker.produce(site.broker.create(site.inbox), records)

    router("run", "--config", config, "--once")

    printed = router("classify", "--config", config, site.folder / "news.jsonl").stdout
    expected, routed = list(map(json.loads, printed.splitlines())), site.broker.read(site.out)
    assert [json.loads(record.value()) for record in routed] == expected
    ruled = [headers(record).get("router.rule") == "columnist" for record in routed]
    assert ruled == [json.loads(record)["author"] == author for record in records]
    assert 1 < sum(ruled) < len(records) == len(expected)
