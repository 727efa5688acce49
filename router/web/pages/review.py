"""Review: the queue, the spot check, and the forms that confirm, correct, skip and undo."""

from aiohttp import web

from router.config.mistakes import nearest
from router.corrections.correction import BadCorrection
from router.review_store.schema import Kept
from router.terminal import counted
from router.unicode import clean
from router.web.pages.messages import question
from router.web.pages.models import mend_candidate
from router.web.problems import Problem, not_kept
from router.web.rendering import named
from router.web.reviews import Answer, Answered, Conflict
from router.web.sessions import as_name
from router.web.visit import Visit, whole_number

_LISTED = 20
_TOPIC_CHARACTERS = 200
_QUEUES = "/review", "/review/check"


def queue(visit: Visit) -> web.Response:
    kept = _asked_for(visit) or next(iter(_upcoming(visit, 1)), None)
    return _ask(visit, kept, "/review")


def spot_check(visit: Visit) -> web.Response:
    kept = _asked_for(visit) or visit.workspace.queue.draw(visit.session, [*visit.session.skipped])
    return _ask(visit, kept, "/review/check")


def as_list(visit: Visit) -> web.Response:
    if not (messages := _upcoming(visit, _LISTED)):
        return _ask(visit, None, "/review/list")
    topics = visit.workspace.topics.names()
    return visit.show("review_list", mode="/review/list", messages=messages, topics=topics)


def again(visit: Visit) -> web.Response:
    visit.session.skipped.clear()
    return visit.go(visit.back)


def _upcoming(visit: Visit, most: int) -> list[Kept]:
    return visit.workspace.queue.upcoming(visit.session, [*visit.session.skipped], most)


def _asked_for(visit: Visit) -> Kept | None:
    """The message that the address names, as it does after an undo."""
    kept = visit.workspace.kept.get(visit.number("message") or 0)
    if kept is None or not kept.has_text:
        return None
    visit.workspace.queue.hold(visit.session, [kept])
    return kept


def _ask(visit: Visit, kept: Kept | None, mode: str) -> web.Response:
    workspace = visit.workspace
    if kept:
        return visit.show("review", 200, mode=mode, **question(workspace, kept))
    is_choosing = workspace.queue.is_choosing and mode != "/review/check"
    has_messages = bool(workspace.kept.latest(1))
    return visit.show("review_done", mode=mode, is_choosing=is_choosing, has_messages=has_messages)


class _NewTopic(Exception):
    """It may be mistyped, so the reviewer is asked."""


def answer(visit: Visit) -> web.Response:
    workspace, session, seen = visit.workspace, visit.session, _seen(visit)
    if not seen:
        return visit.go(visit.back, "Tick some messages first.")
    try:
        topics = _topics(visit)
    except _NewTopic as new:
        return _ask_about_topic(visit, str(new))
    judged = None
    if "yes" in visit.fields or "no" in visit.fields:
        judged = workspace.topics.checked(map(topic_name, visit.fields.getall("no", [])))
    elif topics == () and "none" not in visit.fields:
        return visit.go(_back_to(visit, min(seen)), "Choose a topic first.")
    topics = topics and workspace.topics.checked(topics)
    try:
        answers = [Answer(number, topics, revision, judged) for number, revision in seen.items()]
        answered = workspace.reviews.record(answers, session.name)
    except Conflict as conflict:
        mine = conflict.kept.routing.topics if topics is None else topics
        return visit.show("conflict", 409, kept=conflict.kept, mine=mine, back=visit.back)
    left = len(seen) - len(answered)
    rest = f" Left {counted(left, 'message')} alone, which someone has just answered." * bool(left)
    if not answered:
        return visit.go(visit.back, rest.strip())
    if visit.back == "/review/check":
        workspace.kept.sample_up_to(min(seen))
    session.history.append(answered)
    session.answers += len(answered)
    sent = _send_on(visit, [it.after.number for it in answered]) if "send" in visit.fields else ""
    summary = _summary(answered, session.name)
    if judged is not None:
        summary = f"Saved: it is {named(topics) if topics else 'not ' + named(judged)}."
    return visit.go(visit.back, summary + sent + rest, can_undo=True)


def send(visit: Visit) -> web.Response:
    """Sends on the form's answered message, or else those that failed for this reviewer."""
    if "dismiss" in visit.fields:
        visit.session.unsent.clear()
        return visit.go(visit.back)
    notice = _send_on(visit, [*(_seen(visit) or visit.session.unsent)])
    return visit.go(visit.back, notice.strip() or "There was nothing to send.")


def skip(visit: Visit) -> web.Response:
    for number in _seen(visit):
        visit.session.skipped.append(number)
        visit.session.history.append(number)
    return visit.go(visit.back, "Skipped.", can_undo=True)


def undo(visit: Visit) -> web.Response:
    workspace, session = visit.workspace, visit.session
    _note_send_box(visit)
    if not session.history:
        return visit.go(visit.back, "There is nothing to undo.")
    last = session.history[-1]
    if isinstance(last, int):
        session.history.pop()
        if last in session.skipped:
            session.skipped.remove(last)
        return visit.go(_back_to(visit, last), "Here is the one that you skipped.")
    undone = workspace.reviews.undo(last, session.name)
    session.history.pop()
    session.answers -= len(last)
    mend_candidate(workspace)
    notice = "Undone."
    if stayed := len(last) - len(undone):
        notice = f"Left {counted(stayed, 'message')} alone, which someone has answered since."
    if any((workspace.kept.get(it.number) or it).delivered != it.delivered for it in undone):
        notice += " What was sent on has not been called back."
    return visit.go(_back_to(visit, undone[0].number) if undone else visit.back, notice)


def withdraw(visit: Visit) -> web.Response:
    workspace, session = visit.workspace, visit.session
    for number, revision in _seen(visit).items():
        session.history.append([workspace.reviews.withdraw(number, session.name, revision)])
        session.answers += 1  # which an undo takes off again
    mend_candidate(workspace)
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
    for button, field in ("topic", "topic"), ("several", "ticked"), ("yes", "yes"), ("no", "yes"):
        if button in fields:
            return tuple(map(topic_name, fields.getall(field, [])))
    typed = topic_name(fields.get("typed", ""))
    return (_meant(typed, visit.workspace.topics.names()),) if typed else ()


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


def _ask_about_topic(visit: Visit, name: str) -> web.Response:
    topics, refusal = visit.workspace.topics, ""
    try:
        topics.checked([name])
    except BadCorrection as error:
        refusal = str(error)
    near, back = nearest(name, topics.names()), _back_to(visit, min(_seen(visit)))
    return visit.show("new_topic", name=name, near=near, refusal=refusal, back=back)


def _seen(visit: Visit) -> dict[int, int]:
    """The form's messages, each with the revision that it showed, from NUMBER:REVISION."""
    _note_send_box(visit)
    if visit.fields.get("kept_file") not in (None, visit.workspace.kept.identity):
        raise not_kept()
    pairs = (it.partition(":") for it in visit.fields.getall("message", []))
    return {whole_number(number): whole_number(revision) for number, _, revision in pairs}


def _note_send_box(visit: Visit) -> None:
    if "has_send_box" in visit.fields:
        visit.session.sends_on = "send" in visit.fields


def _back_to(visit: Visit, number: int) -> str:
    return f"{visit.back}?message={number}" if visit.back in _QUEUES else visit.back


def _summary(answered: list[Answered], name: str) -> str:
    first = answered[0].after
    if len(answered) == 1 and first.review and first.review.by != name:
        return f"{first.review.by} has given the same answer: {named(first.topics)}."
    if len(answered) == 1:
        return f"{'Confirmed' if first.was_right else 'Corrected'}: {named(first.topics)}."
    messages = counted(len(answered), "message")
    if all(it.after.was_right for it in answered):
        return f"Confirmed {messages}."
    is_one_answer = all(it.after.topics == first.topics for it in answered)
    return f"Saved {messages}{f' as {named(first.topics)}' if is_one_answer else ''}."


def _send_on(visit: Visit, numbers: list[int]) -> str:
    """Returns what to add to the notice. Every page shows the failures until dismissed."""
    tried = visit.workspace.resender.send(numbers)
    failed = [it.number for it in tried if it.delivery.failure]
    visit.session.unsent = visit.session.unsent.difference(numbers).union(failed)
    if not tried:
        is_sent = any(it.delivery.topics for it in visit.workspace.kept.several(numbers))
        return " Already sent, so not sent again." * is_sent
    if len(numbers) == 1:
        return " Not sent on." if failed else " Sent on."
    unsent = f", but not {len(failed):,} more" if failed else ""
    return f" Sent {len(tried) - len(failed):,} on{unsent}."
