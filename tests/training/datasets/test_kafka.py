import json

import pytest

from router.connectors.configuration import Settings
from router.errors import RouterError
from router.training.datasets.example import Options
from router.training.datasets.kafka import KafkaAddress
from router.training.datasets.load import gather
from tests.support.commands import router
from tests.support.daemon import write_config
from tests.support.kafka import broker, unique  # noqa: F401 - a fixture
from tests.support.toy import story


def ticket(title, **more):
    return json.dumps({"title": title, "body": "Please look into it", **more}).encode()


def read(address, *, labelled=True, **options):
    dataset = gather(*([[address], []] if labelled else [[], [address]]), Options(**options))
    return sorted((it.message.title, *it.topics) for it in dataset.examples), +dataset.passed_over


@pytest.fixture(scope="module")
def tickets(broker):  # noqa: F811 - imported above
    topic = broker.create(unique("tickets"))
    broker.produce(
        topic,
        [
            {"value": ticket("a", meta={"desk": "x"}), "headers": [("team", b"billing")]},
            {"value": ticket("b", meta={"desk": "y"}), "headers": [("team", b"p"), ("team", b"q")]},
            {"value": b"Subject: c\nFrom: ann@example.com\n\nHello"},
            {"key": b"gone", "value": None},
        ],
    )
    return topic, f"kafka://{broker.address}/{topic}"


@pytest.mark.slow
def test_the_kafka_topic_is_the_label_and_no_group_is_made(broker, tickets):  # noqa: F811
    (topic, address), other = tickets, broker.create(unique("other"), 3)
    broker.produce(other, [b"[%s, %s]" % (ticket("d"), ticket("e"))])

    def groups():
        return {it.group_id for it in broker.admin().list_consumer_groups().result(30).valid}

    before = groups()
    found, passed_over = read(f"{address},{other}")
    assert found == [("a", topic), ("b", topic), ("c", topic), ("d", other), ("e", other)]
    assert passed_over == {"tombstones": 1} and groups() <= before


@pytest.mark.slow
def test_a_header_or_a_field_may_be_the_label(tickets):
    _, address = tickets
    found, passed_over = read(f"{address}?header=team")
    assert found == [("a", "billing"), ("b", "p", "q")]
    assert passed_over["records without the header team"] == 1
    by_field = read(f"{address}?field=meta.desk")
    assert by_field[0] == [("a", "x"), ("b", "y")]
    assert by_field == read(address, topic_column="meta.desk")


@pytest.mark.slow
def test_the_newest_records_of_the_configured_cluster_may_be_unlabelled(broker, tickets):  # noqa: F811
    settings = Settings.model_validate({"kafka": {"bootstrap_servers": broker.address}})
    found, passed_over = read(f"kafka:///{tickets[0]}?last=3", labelled=False, settings=settings)
    assert found == [("b",), ("c",)] and passed_over["older records (see ?last=)"] == 1


@pytest.mark.slow
def test_a_missing_topic_or_header_is_named_and_nothing_is_created(broker, tickets):  # noqa: F811
    with pytest.raises(RouterError, match="there is no topic mistyped"):
        read(f"{tickets[1]},mistyped")
    with pytest.raises(RouterError, match=r"without the header taem \(3\)"):
        read(f"{tickets[1]}?header=taem")
    assert "mistyped" not in broker.topics()


@pytest.mark.parametrize(
    ("address", "complaint"),
    [
        ("kafka://localhost:9092", "names topics"),
        ("kafka://ann:hunter2@localhost/a", "takes no login"),
        ("kafka:///a?heder=b", "did you mean header"),
        ("kafka:///a?header=b&field=c", "not both"),
        ("kafka:///a?last=0", "1 or more"),
    ],
)
def test_a_wrong_address_is_refused(address, complaint):
    with pytest.raises(RouterError, match=complaint):
        KafkaAddress.parse(address)


def test_the_login_goes_only_to_the_configured_brokers():
    sasl = {"mechanism": "PLAIN", "username": "ann", "password": "secret"}
    settings = Settings.model_validate({"kafka": {"bootstrap_servers": "a:1,b:1", "sasl": sasl}})
    logins = [
        bool(KafkaAddress.parse(f"kafka://{servers}/in").connection(settings).sasl)
        for servers in ("", "b:1", "c:1", "a:1,c:1")
    ]
    assert logins == [True, True, False, False]


@pytest.mark.slow
@pytest.mark.parametrize(("query", "said"), [("", "without labels"), ("?header=team", "1 worse")])
def test_check_compares_routings_on_a_topic(broker, toy_model, tmp_path, query, said):  # noqa: F811
    topic = broker.create(unique("tickets"))
    stories = [story("sport", 1), story("sport", 2) | {"sender": "ann@example.com"}]
    broker.produce(
        topic, [{"value": json.dumps(it), "headers": {"team": "sport"}} for it in stories]
    )
    rule = {"name": "ann", "when": {"sender": "ann@example.com"}, "force": "billing"}
    kafka = {"bootstrap_servers": broker.address}
    config = write_config(
        tmp_path, model=toy_model, kafka=kafka, input={"topics": [topic]}, rules=[rule]
    )
    shown = router("check", "--config", config, "--against", f"kafka:///{topic}{query}").stdout
    assert "1 of 2 messages" in shown and said in shown
