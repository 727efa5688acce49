import random

import msgspec
import pytest

from router.errors import RouterError
from router.message import Message
from router.pipeline.classify.characters import current
from router.pipeline.recent.copies import first_copies
from router.pipeline.recent.memory import VERSION

MARK = {"repeats": {"action": "mark"}}
HOUR = 3_600_000


def prose(seed, length=80):
    chance = random.Random(seed)
    return " ".join("".join(chance.choices("abcdefghij", k=6)) for _ in range(length))


def wire(name, seed=0, title="Storm closes the port", more=""):
    return {"id": name, "title": title, "body": f"{prose(seed)} {more}"}


def marks(decisions):
    return [it.repeat_of for it in decisions]


@pytest.mark.parametrize("together", [True, False])
def test_copies_and_updates_name_the_first(desk, together):
    stories = [
        wire("a"),
        wire("other", 1),
        wire("b"),
        wire("c", title="UPDATE 1-Storm closes the port", more=prose(2, 15)),
        wire("d", title="UPDATE 2-Storm closes the port", more=prose(2, 40)),
    ]
    decide = desk(**MARK).decide
    made = decide(*stories) if together else [decide(it)[0] for it in stories]
    assert marks(made) == [None, None, "a", "a", "a"]


EARNINGS = "Shr {} cts vs {} cts Net {},000 vs {},000 Revs {} mln vs {} mln. " + prose(3, 30)
DIVIDEND = "Qtly div 10 cts vs 10 cts prior Pay April 15 Record March 31"


@pytest.mark.parametrize(
    "pair",
    [
        [("Results", EARNINGS.format(*range(first, first + 6))) for first in (10, 40)],
        [(f"{name} SETS QUARTERLY", DIVIDEND) for name in ("ACME", "ZED")],
        [("Your order", f"Order {number} {prose(4)}") for number in (10442, 10443)],
        [("Help", f"{prose(seed, 14)} {prose(5, 200)}") for seed in (6, 7)],
        [("Port", prose(8)), ("Re: Port", f"Thanks {prose(8)}")],
        [("Port", f"{own}\n> {prose(8)}") for own in ("Thanks, that mends it", "No, still broken")],
        [("Port", f"{own}\n-----Original Message-----\n{prose(8)}") for own in ("Yes", "No")],
        [("Thanks", "Thank you")] * 2,
    ],
    ids=["figures", "names", "number", "footer", "reply", "quote", "outlook", "few words"],
)
def test_distinct_messages_that_share_much(pair):
    assert first_copies([Message("", *it) for it in pair], current()) == [-1, -1]


def test_two_people_may_ask_the_same_short_thing():
    text = "Password", "Please reset the password for my account"
    asked = [Message("", *text, sender=f"{name}@a.example") for name in ("ann", "bob", "ann")]
    assert first_copies(asked, current()) == [-1, -1, 0]


@pytest.mark.parametrize(
    ("title", "body"),
    [
        ("Invoice {0}", "Please refund this overdue payment."),
        ("Your order", "Order {0} " + prose(4) + " Call " + " ".join(map(str, range(5000, 5020)))),
        ("{1} SETS QUARTERLY", DIVIDEND),
    ],
    ids=["title", "among other numbers", "name"],
)
def test_only_the_true_copy_is_marked_among_thousands_of_uses_of_a_template(title, body):
    values = [(10_000 + n, prose(n, 2).replace(" ", "")) for n in range(3000)]
    uses = [Message("", title.format(*it), body.format(*it)) for it in values]
    firsts = first_copies([*uses, uses[3]], current())
    assert set(firsts[:-1]) == {-1} and firsts[-1] == 3


def test_a_message_is_not_its_own_repeat(desk):
    first = desk(**MARK)
    batch = first.envelopes(wire("a"), wire("b"), prose(9), prose(9))
    made = first.process(batch).decisions
    assert marks(made) == [None, "a", None, made[2].id]
    for own in first, desk(**MARK).learn_from(first):
        assert own.process(batch).decisions == made
        assert marks(own.decide(wire("a"), wire("a", more="Edited"), wire("c"))) == [
            None,
            None,
            "a",
        ]


def test_a_chain_of_copies_ends_after_the_hours(desk):
    decide = desk(repeats={"action": "mark", "within_hours": 10}).decide
    made = [decide(wire(str(hour)), at=hour * HOUR)[0] for hour in (0, 8, 16, 24)]
    assert marks(made) == [None, "0", None, "16"]


def test_repeats_are_diverted_unless_urgent_and_tenants_are_apart(desk):
    own = desk(
        repeats={"action": "divert"},
        input={"topics": ["in", "other"]},
        output={"unrouted": "rest.{input_topic}"},
        rules=[{"name": "now", "when": {"field": {"id": "c"}}, "urgent": True}],
    )
    batch = own.envelopes(wire("a"), wire("b"), wire("c")) + own.envelopes(wire("d"), topic="other")
    sent = [(out.destination, out.decision.repeat_of) for out in own.process(batch).outgoing]
    assert [it == "router.repeats" for it, _ in sent] == [False, True, False, False]
    assert [first for _, first in sent] == [None, "a", "a", None]


@pytest.mark.slow
@pytest.mark.parametrize("size", [1, 30, 450])
def test_the_memory_and_its_store_are_bounded(desk, size):
    keys = {**MARK, "threads": {"follow": True}, "memory": {"messages": 100}}
    own, stories = desk(**keys), [{**wire(str(n), n), "thread_id": n} for n in range(450)]
    for start in range(0, len(stories), size):
        own.decide(*stories[start : start + size])
    memory = own.memory
    assert len(memory.by_id) == len(memory.by_thread) == len(memory.by_digest) == 100
    assert sum(len(it or b"") for it in memory.unsaved.values()) < 140 * 450
    for each in desk(**keys).learn_from(own), own:
        assert marks(each.decide(wire("new", 440), wire("old", 300))) == ["440", None]


def test_a_damaged_segment_is_passed_over_and_a_newer_one_refused(desk):
    memory = desk(**MARK).memory
    cut = {"version": VERSION, "entries": [["a", 1]], "sketches": b"cut"}
    assert not memory.restore("a", b"junk") and not memory.restore("b", msgspec.msgpack.encode(cut))
    with pytest.raises(RouterError, match="upgrade"):
        memory.restore("c", msgspec.msgpack.encode({"version": VERSION + 1}))
