import json

from router.pipeline.read.own_fields import RawRecords
from tests.support.random_records import records


def test_a_field_is_found_in_a_record_and_in_its_envelope():
    raws = [
        b'{"meta": {"severity": "P1"}}',
        '{"schema": {}, "payload": {"Meta": {"severity": {"string": " P2"}}}}',
        b'\xef\xbb\xbf {"meta.severity": [1, true, null],}',
        b'{"meta": null}',
        b"Subject: meta\n\nseverity",
        b'{"meta": {"severity": "P',
        b"",
    ]
    found = RawRecords(raws).values_at(("meta", "severity"))
    assert found == [["P1"], ["P2"], ["1", "true"], [], [], [], []]


def test_any_record_gives_an_answer():
    batch = RawRecords([json.dumps(it) for it in records(3, 100, 2)])
    assert len(batch.values_at(("data", "*"))) == 200
