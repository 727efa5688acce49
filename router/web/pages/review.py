"""Review: the queue, the spot check, and the forms that confirm, correct, skip and undo."""

from aiohttp import web

from router.config.mistakes import nearest
from router.errors import RouterError
from router.labels import clean
from router.review_store.schema import Kept
from router.web.pages.reading import question
from router.web.problems import Problem
from router.web.rendering import counted, named
from router.web.resend import resend
from router.web.reviews import Answer, Answered, Conflict
from router.web.sessions import as_name
from router.web.visit import Visit, whole_number

_LISTED = 20


def queue(visit: Visit) -> web.Response:
    kept = _asked_for(visit) or next(iter(_upcoming(visit, 1)), None)
    return _ask(visit, kept, "/review")


def spot_check(visit: Visit) -> web.Response:
    kept = _asked_for(visit) or visit.workspace.queue.draw(visit.session, [*visit.session.skipped])
    return _ask(visit, kept, "/review/check")


def as_list(visit: Visit) -> web.Response:
    if not (messages := _upcoming(visit, _LISTED)):
        return _ask(visit, None, "/review/list")
    topics = visit.workspace.topics()
    return visit.show("review_list", mode="/review/list", messages=messages, topics=topics)


def again(visit: Visit) -> web.Response:
    visit.session.skipped.clear()
    return visit.go(visit.back)


def _upcoming(visit: Visit, most: int) -> list[Kept]:
    return visit.workspace.queue.upcoming(visit.session, [*visit.session.skipped], most)


def _asked_for(visit: Visit) -> Kept | None:
    """An undo leads back to its message."""
    kept = visit.workspace.kept.get(visit.number("message") or 0)
    return kept if kept and kept.has_text else None


def _ask(visit: Visit, kept: Kept | None, mode: str) -> web.Response:
    workspace = visit.workspace
    if kept:
        return visit.show("review", 200, mode=mode, **question(workspace, kept))
    is_choosing = workspace.queue.is_choosing and mode != "/review/check"
    has_messages = bool(workspace.kept.latest(1))
    return visit.show("review_done", mode=mode, is_choosing=is_choosing, has_messages=has_messages)


_TOPIC_CHARACTERS = 200
_QUEUES = "/review", "/review/check"


class _NewTopic(Exception):
    """It may be a slip of the finger, so the reviewer is asked."""


def answer(visit: Visit) -> web.Response:
    """`message` is NUMBER:REVISION, once for each."""
    fields, session = visit.fields, visit.session
    seen = dict(_numbers(it) for it in fields.getall("message", []))
    if not seen:
        return visit.go(visit.back, "Tick some messages first.")
    try:
        topics = _topics(visit)
    except _NewTopic as new:
        name = str(new)
        return visit.show("new_topic", name=name, near=nearest(name, visit.workspace.topics()))
    if topics == () and "none" not in fields:
        return visit.go(_back_to(visit, min(seen)), "Choose a topic first.")
    overrules = "overrule" in fields
    answers = [Answer(number, topics, None if overrules else it) for number, it in seen.items()]
    try:
        answered = visit.workspace.reviews.record(answers, session.name)
    except Conflict as conflict:
        return visit.show("conflict", 409, kept=conflict.kept, mine=topics, back=visit.back)
    left = len(seen) - len(answered)
    rest = f" Left {counted(left, 'message')} alone, which someone has just answered." * bool(left)
    if not answered:
        return visit.go(visit.back, rest.strip())
    if visit.back == "/review/check":
        visit.workspace.kept.sample_up_to(min(seen))
    session.history.append(answered)
    session.answers += len(answered)
    session.sends_on = "send" in fields
    return visit.go(
        visit.back, _summary(answered) + _send_on(visit, answered) + rest, can_undo=True
    )


def skip(visit: Visit) -> web.Response:
    number, _ = _numbers(visit.fields.get("message", ""))
    visit.session.skipped.append(number)
    visit.session.history.append(number)
    return visit.go(visit.back, "Skipped.", can_undo=True)


def undo(visit: Visit) -> web.Response:
    session = visit.session
    if not session.history:
        return visit.go(visit.back, "There is nothing to undo.")
    last = session.history[-1]
    if isinstance(last, int):
        session.history.pop()
        if last in session.skipped:
            session.skipped.remove(last)
        return visit.go(_back_to(visit, last), "Here is the one that you skipped.")
    undone = visit.workspace.reviews.undo(last, session.name)
    session.history.pop()
    session.answers -= len(last)
    notice = "Undone."
    if stayed := len(last) - len(undone):
        notice = f"Left {counted(stayed, 'message')} alone, which someone has answered since."
    elif session.sends_on:
        notice += " What was sent on has not been called back."
    return visit.go(_back_to(visit, undone[0].number) if undone else visit.back, notice)


def withdraw(visit: Visit) -> web.Response:
    workspace, session = visit.workspace, visit.session
    number, revision = _numbers(visit.fields.get("message", ""))
    session.history.append([workspace.reviews.withdraw(number, session.name, revision)])
    session.answers += 1  # which an undo takes off again
    return visit.go(visit.back, "The answer is withdrawn.", can_undo=True)


def give_name(visit: Visit) -> web.Response:
    if not visit.session.is_named_by_proxy:
        visit.session.name = as_name(visit.fields.get("name", ""))
    return visit.go(visit.back)


def topic_name(text: str) -> str:
    if len(text) > _TOPIC_CHARACTERS:
        raise Problem(400, f"A topic's name can have at most {_TOPIC_CHARACTERS} characters.")
    return clean(text)


def _topics(visit: Visit) -> tuple[str, ...] | None:
    """Each button of the form has a name of its own. None confirms."""
    fields = visit.fields
    if "confirm" in fields:
        return None
    if "none" in fields:
        return ()
    if "topic" in fields:
        return tuple(map(topic_name, fields.getall("topic")))
    if "several" in fields:
        return tuple(map(topic_name, fields.getall("ticked", [])))
    typed = topic_name(fields.get("typed", ""))
    return (_meant(typed, visit.workspace.topics()),) if typed else ()


def _meant(typed: str, topics: list[str]) -> str:
    """The start of one topic's name will do."""
    folded = typed.casefold()
    for fitting in (
        [it for it in topics if it == typed],
        [it for it in topics if it.casefold() == folded],
        [it for it in topics if it.casefold().startswith(folded)],
    ):
        if len(fitting) == 1:
            return fitting[0]
    raise _NewTopic(typed)


def _numbers(text: str) -> tuple[int, int]:
    number, _, revision = text.partition(":")
    return whole_number(number), whole_number(revision)


def _back_to(visit: Visit, number: int) -> str:
    return f"{visit.back}?message={number}" if visit.back in _QUEUES else visit.back


def _summary(answered: list[Answered]) -> str:
    first = answered[0].after
    if len(answered) == 1:
        return f"{'Confirmed' if first.was_right else 'Corrected'}: {named(first.topics)}."
    messages = counted(len(answered), "message")
    if all(it.after.was_right for it in answered):
        return f"Confirmed {messages}."
    is_one_answer = all(it.after.topics == first.topics for it in answered)
    return f"Saved {messages}{f' as {named(first.topics)}' if is_one_answer else ''}."


def _send_on(visit: Visit, answered: list[Answered]) -> str:
    workspace = visit.workspace
    misplaced = [it.after for it in answered if it.after.may_be_misplaced]
    if not (misplaced and visit.session.sends_on):
        return ""
    try:
        resend(misplaced, workspace.kept, workspace.live.current())
    except RouterError as error:
        return f" The answer is saved, but nothing was sent on: {workspace.conceal(str(error))}."
    return " Sent on." if len(answered) == 1 else f" Sent {len(misplaced):,} on."
