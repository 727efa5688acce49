from dataclasses import replace

import msgspec

from router.config.settings import Settings
from router.message import Message
from router.model import store
from router.pipeline.decider import Decider
from router.web.pages.messages import read_with
from tests.support.toy import WORDS


def test_the_page_marks_what_counted_for_less_or_not_at_all_where_it_stands(toy_model):
    model, banner = store.load(toy_model), f"Käse {WORDS['billing']}"
    manifest = msgspec.structs.replace(model.manifest, passages=(banner,))
    decider = Decider(replace(model, manifest=manifest), Settings())
    body = f"{banner}\n\n> Any news?\n{WORDS['sport']}\n\n--\nAnn"
    pieces = read_with(decider, Message("", body=body)).text.body
    assert "".join(it.text for it in pieces) == body
    assert "".join(it.text for it in pieces if it.is_ignored) == banner
    assert "".join(it.text for it in pieces if it.is_aside) == "> Any news?\n--\nAnn"
    assert {it.text for it in pieces if it.shade > 0} <= set(WORDS["sport"].split())
