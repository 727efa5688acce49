"""The child process that keeps a bad file from harming the router."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from router.pipeline.read import child as module
from router.pipeline.read.child import Converter
from tests.support.attachments import attached, pdf, rtf
from tests.support.needs import ROOT
from tests.support.reading import body, mail, multipart, part

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def converter():
    return Converter()


def text(converter, words):
    return body(converter.convert("rtf", rtf(words)).content)


def test_a_pdf_that_keeps_native_code_busy_is_stopped(converter, caplog):
    endless = pdf(b"BT/F 9 Tf(a)Tj ET " * 2_000_000)
    reply = converter.convert("pdf", endless, seconds=0.1)
    assert (reply.content, reply.seconds) == (b"", 0.1)
    assert caplog.messages == ["skipped a file (pdf): it took too long"]
    assert text(converter, "next") == "next"


def test_a_child_that_hangs_or_dies_is_replaced(converter, monkeypatch):
    assert text(converter, "first") == "first"
    os.kill(converter._child.process.pid, signal.SIGSTOP)
    with monkeypatch.context() as patch:
        patch.setattr(module, "WALL_SECONDS", 0.1)
        assert converter.convert("rtf", rtf("lost")).error == "it took too long"
    assert text(converter, "second") == "second"
    converter._child.process.kill()
    converter._child.process.wait()
    assert text(converter, "third") == "third"


def test_threads_get_their_own_answers(converter):
    words = [f"word{n}" for n in range(50)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda word: text(converter, word), words)) == words


def test_ordinary_mail_loads_neither_the_converter_nor_a_parser():
    raw = mail(multipart("mixed", part("Hello"), attached(pdf("a"), "a.pdf")))
    script = (
        "import sys; from router.pipeline.read.reader import Reader;"
        "print(Reader().read(sys.stdin.buffer.read()).body, *sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], input=raw, cwd=ROOT).split()
    assert printed[0] == b"Hello"
    assert not {module.__name__.encode(), b"pypdfium2", b"olefile"} & set(printed)
