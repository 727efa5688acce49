"""Records from confluent-kafka's serializers give the JSON that was put in."""

import json
from datetime import UTC, datetime

import pytest
from confluent_kafka.schema_registry import SchemaReference, header_schema_id_serializer
from hypothesis import given, settings
from hypothesis import strategies as st

from router.config.settings import Settings
from router.pipeline.read.limits import Undecodable
from router.pipeline.read.reader import Reader
from router.schemas.decoders import RecordDecoder
from tests.support.registry import (
    STORY_AVRO,
    STORY_JSON,
    STORY_PROTO,
    framed,
    message_classes,
)
from tests.support.toy import story

STORY = story("sport") | {"title": "Zürich – 東京"}
FILES = {
    "story.proto": STORY_PROTO,
    "common/name.proto": 'syntax = "proto3"; package common; message Name { string name = 1; }',
    "common/person.proto": """syntax = "proto3"; package common; import "common/name.proto";
        message Person { string email = 1; Name known_as = 2; }""",
    "ticket.proto": """syntax = "proto3"; package desk;
        import "common/person.proto"; import "common/name.proto"; import "google/type/date.proto";
        import "google/protobuf/any.proto"; import "google/protobuf/struct.proto";
        import "google/protobuf/timestamp.proto"; import "google/protobuf/wrappers.proto";
        message Unused { int32 number = 1; }
        message Events {
          map<string, string> notes = 1;
          message Closed { string reason = 1; }
          message Opened { string subject = 1; }
        }
        message Ticket {
          enum Level { LOW = 0; HIGH = 1; }
          int64 id = 1; google.protobuf.StringValue subject = 2; bytes body_text = 3;
          common.Person from = 4; google.protobuf.Timestamp created_at = 5; Level level = 6;
          map<int32, Level> levels = 7; repeated Ticket children = 8; optional string absent = 9;
          google.protobuf.Struct meta = 10; google.protobuf.Any extra = 11;
          google.type.Date due = 12; repeated string tags = 13; common.Name owner = 14;
          oneof channel { string phone = 15; string chat = 16; }
        }""",
    "old.proto": """syntax = "proto2";
        message Old { required string title = 1; optional string body = 2; }""",
}
TICKET = {
    "id": 2**60,
    "subject": {"value": "Refund"},
    "body_text": "Grüße".encode(),
    "from": {"email": "ann@example.org", "known_as": {"name": "Ann"}},
    "created_at": datetime(2024, 5, 6, 7, 8, 9, tzinfo=UTC),
    "levels": {3: 1},
    "children": [{"id": 7, "level": 9}],
    "meta": {"severity": "P1"},
    "extra": {"type_url": "type.googleapis.com/common.Name", "value": b"\n\x02Bo"},
    "due": {"year": 2024},
    "tags": ["a", "b"],
    "chat": "",
}
EMPTY = {"body_text": "", "levels": {}, "children": [], "tags": []}
TICKET_JSON = TICKET | {
    "subject": "Refund",
    "body_text": "Grüße",
    "created_at": "2024-05-06T07:08:09Z",
    "level": "LOW",
    "levels": {"3": "HIGH"},
    "children": [{"id": 7, "level": 9, **EMPTY}],
    "extra": {"name": "Bo"},
    "due": {"year": 2024, "month": 0, "day": 0},
}


@pytest.fixture(scope="module")
def types():
    return message_classes(FILES)


@pytest.fixture
def records(registry):
    return RecordDecoder(Settings.model_validate({"schema_registry": {"url": registry.url}}))


@pytest.fixture(params=["avro", "protobuf", "json"])
def writer(request, registry, types):
    schema = {"avro": STORY_AVRO, "protobuf": types("news.Story"), "json": STORY_JSON}
    return lambda **options: getattr(registry, request.param)(schema[request.param], **options)


def content(records, value):
    return records.from_file(value)


def refusal(found):
    assert isinstance(found, Undecodable)
    return Reader().read(found)


def test_a_record_gives_its_json(records, writer):
    assert json.loads(content(records, writer()(STORY))) == STORY


async def test_the_schema_may_be_named_by_a_guid_in_a_header(records, writer):
    headers = [("other", None)]
    value = writer(schema_id_serializer=header_schema_id_serializer)(STORY, headers)
    assert json.loads(await records.content(value, headers)) == STORY
    assert (
        json.loads(await records.content(value, [(headers[1][0], b"\1" * 17), *headers])) == STORY
    )
    # An earlier release's enriched output has the headers of its input.
    assert await records.content(b'{"id": 1}', headers) == b'{"id": 1}'


def test_a_line_feed_after_a_saved_record_is_ignored(records, writer):
    assert json.loads(content(records, writer()(STORY) + b"\n")) == STORY


def test_a_record_that_is_cut_short_is_refused(records, writer):
    found = Reader().read(content(records, writer()(STORY)[:-9]))
    assert found.code in ("invalid_record", "invalid_json")


@pytest.mark.parametrize(
    "value",
    [
        b"",
        b"\0\0",
        b'{"title": "plain"}',
        b"Subject: mail\n\ntext",
        "Text in UTF-16 with no mark".encode("utf-16-be"),
        bytes(8) + b'\7{"title": "after an id of eight bytes"}',
    ],
)
def test_other_messages_are_left_as_they_are(records, value):
    assert content(records, value) is value


def test_an_unknown_id_is_refused_by_number(records):
    found = refusal(content(records, framed(4711, b"\2a")))
    assert (found.code, found.detail) == (
        "unknown_schema",
        "the schema registry has no schema 4711",
    )


def test_a_record_of_another_schema_is_refused(records, registry, types):
    avro = registry.avro(STORY_AVRO)(STORY)
    assert refusal(content(records, avro + b"\2more")).code == "invalid_record"
    protobuf = registry.protobuf(types("news.Story"))(STORY)
    assert refusal(content(records, protobuf[:6] + b"\x4a\1a")).code == "invalid_record"


@pytest.mark.parametrize(
    ("kind", "text", "cause"),
    [
        ("AVRO", '{"type": "array", "items": "Nowhere"}', "the type Nowhere is not defined"),
        ("AVRO", '{"type": "record", "name": "A"}', "'fields' is missing"),
        ("AVRO", "[" * 5000, "not valid Avro"),
        ("PROTOBUF", 'syntax = "proto3";\nmessage A { Gone b = 1; }', 'line 2:13: "Gone" is not'),
        ("PROTOBUF", 'import "../elsewhere.proto";', "not found"),
        ("PROTOBUF", "bm8gZGVzY3JpcHRvcg==", "not valid Protobuf"),
        ("XSD", "<schema/>", "of type XSD"),
    ],
    ids=lambda it: it[:30],
)
def test_a_schema_that_cannot_be_used_is_named(records, registry, kind, text, cause):
    number = registry.register("bad", text, kind)
    found = refusal(content(records, framed(number, b"\0")))
    assert found.code == "invalid_schema" and cause in found.detail


def test_avro_references_and_a_union_of_event_types(records, registry):
    person = {"type": "record", "name": "a.Person", "fields": [{"name": "email", "type": "string"}]}
    mail = {"type": "record", "name": "a.Mail", "fields": [{"name": "from", "type": "Person"}]}
    registry.register("people/v1 ü", json.dumps(person), "AVRO")
    to_person = SchemaReference("a.Person", "people/v1 ü", 1)
    registry.register("mail", json.dumps(mail), "AVRO", [to_person])
    references = [to_person, SchemaReference("a.Mail", "mail", 1)]
    write = registry.avro(["a.Person", "a.Mail"], references=references)
    for value in {"email": "x@example.org"}, {"from": {"email": "y@example.org"}}:
        assert json.loads(content(records, write(value))) == value


def test_a_missing_reference_is_named(records, registry):
    number = registry.register("s", '"Gone"', "AVRO", [SchemaReference("Gone", "gone", 3)])
    assert "lacks version 3 of gone" in refusal(content(records, framed(number, b""))).detail


def test_a_schema_that_is_only_text_holds_the_message_itself(records, registry):
    mail = "Subject: Grüße\n\nText"
    assert content(records, registry.avro({"type": "string"})(mail)) == mail.encode()


@pytest.mark.parametrize("mail", [b"Subject: Rain\n\nText", b"F" * 36, b'{"title": "Rain"}', b""])
def test_top_level_bytes_are_written_raw(records, registry, mail):
    assert content(records, registry.avro({"type": "bytes"})(mail)) == mail


def test_top_level_bytes_may_have_their_length(records, registry):
    assert (
        content(records, framed(registry.register("b", '"bytes"', "AVRO"), b"\x08Rain")) == b"Rain"
    )


def test_protobuf_references_and_well_known_types(records, registry, types):
    found = content(records, registry.protobuf(types("desk.Ticket"))(TICKET))
    assert json.loads(found) == TICKET_JSON
    message = Reader().read(found)
    assert (message.title, message.body, message.sender) == ("Refund", "Grüße", "ann@example.org")


@pytest.mark.slow
def test_protobuf_that_the_registry_gives_as_source(records, registry, types):
    references = []
    for name in "common/name.proto", "common/person.proto", "ticket.proto":
        number = registry.register(name, FILES[name], "PROTOBUF", references)
        references.append(SchemaReference(name, name, 1))
    body = registry.protobuf(types("desk.Ticket"))(TICKET)[5:]
    assert json.loads(content(records, framed(number, body))) == TICKET_JSON


@pytest.mark.slow
def test_confluents_own_imports_need_no_reference(records, registry):
    source = """syntax = "proto3"; import "confluent/meta.proto";
        import "confluent/type/decimal.proto";
        message Row { confluent.type.Decimal price = 1 [(confluent.field_meta) = {
          params: [{key: "scale", value: "2"}], tags: ["PII"]}]; }"""
    value = framed(registry.register("row", source, "PROTOBUF"), b"\0\n\6\n\2\x04\xd2\x18\2")
    assert json.loads(content(records, value)) == {"price": "12.34"}


def test_message_indexes_choose_a_nested_type(records, registry, types):
    opened = registry.protobuf(types("desk.Events.Opened"))({"subject": "a"})
    closed = registry.protobuf(types("desk.Events.Closed"))({"reason": "b"})
    assert opened[5:8] == b"\4\2\4"
    assert content(records, opened) == b'{"subject":"a"}'
    assert content(records, closed) == b'{"reason":"b"}'
    # A writer that does not count the map's hidden type.
    assert content(records, closed[:5] + b"\4\2\0" + closed[8:]) == b'{"reason":"b"}'
    for indexes in b"\2\x10", b"\2\1", b"\x7e", b"\1":
        assert refusal(content(records, closed[:5] + indexes + closed[8:])).code == "invalid_record"


def test_proto2_text_that_is_not_utf8_stays_text(records, registry, types):
    value = registry.protobuf(types("Old"))({"title": "cafe noir"}).replace(b"fe ", b"f\xe9 ")
    assert json.loads(content(records, value)) == {"title": "café noir"}


def test_a_record_of_too_many_values_is_refused(records, registry, types):
    rows = {"type": "array", "items": {"type": "array", "items": "int"}}
    avro = registry.avro(rows)([[1]])
    million = b"\x80\x89\x7a" + bytes(1_000_001)
    protobuf = registry.protobuf(types("desk.Ticket"))({})
    for value in avro[:5] + b"\2" + million + b"\0", protobuf + b"\x42\0" * 1_000_001:
        assert refusal(content(records, value)).code == "too_many_parts"
    assert content(records, avro) == b"[[1]]"


@pytest.mark.slow
def test_empty_messages_of_many_fields_are_counted_before_they_are_parsed(records, registry):
    fields = " ".join(f"string f{number} = {number};" for number in range(1, 300))
    source = f'syntax = "proto3"; message A {{ repeated B all = 1; }} message B {{ {fields} }}'
    number = registry.register("wide", source, "PROTOBUF")
    assert len(json.loads(content(records, framed(number, b"\0" + b"\n\0" * 2000)))["all"]) == 2000
    # The damaged end would be met first by a parser.
    found = refusal(content(records, framed(number, b"\0" + b"\n\0" * 450_000 + b"\xff")))
    assert found.code == "too_many_parts"


def test_avro_records_of_records_are_counted(records, registry):
    schema = {"type": "fixed", "name": "T0", "size": 1}
    for level in range(40):
        fields = [{"name": "a", "type": schema}, {"name": "b", "type": f"T{level}"}]
        schema = {"type": "record", "name": f"T{level + 1}", "fields": fields}
    number = registry.register("nested", json.dumps(schema), "AVRO")
    assert refusal(content(records, framed(number, b"a"))).code == "invalid_record"
    assert refusal(content(records, framed(number, b"a" * 600_000))).code == "too_many_parts"


def test_no_damage_raises(records, registry, types):
    sound = registry.avro(STORY_AVRO)(STORY), registry.protobuf(types("desk.Ticket"))(TICKET)

    @settings(max_examples=200)
    @given(st.sampled_from(sound), st.integers(5, 150), st.binary(max_size=12))
    def check(value, index, junk):
        found = content(records, value[:index] + junk + value[index + len(junk) :])
        assert isinstance(found, Undecodable) or isinstance(json.loads(found), dict)

    check()
