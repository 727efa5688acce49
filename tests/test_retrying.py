import asyncio
import time
from email.utils import formatdate

import pytest
from structlog.testing import capture_logs

from router.retrying import Backoff, Periodic, retry_after


async def test_an_unforeseen_fault_is_logged_without_its_words_and_the_rounds_go_on():
    went_on = asyncio.Event()
    faults = [None, KeyError("Subject: secret")]

    async def work():
        if not faults:
            went_on.set()
        elif fault := faults.pop(0):
            raise fault

    rounds = Periodic(work, 0.01, "corrections")
    with capture_logs() as logs:
        await rounds.start()
        await asyncio.wait_for(went_on.wait(), 30)
    rounds.stop()
    assert [entry["cause"] for entry in logs] == ["KeyError"]


@pytest.mark.parametrize(
    ("header", "seconds"),
    [("7", 7), ("", 0), ("-1", 0), ("nan", 0), ("soon", 0), ("inf", 0), (formatdate(0), 0)],
)
def test_odd_values_of_retry_after(header, seconds):
    assert retry_after({"Retry-After": header}) == seconds


def test_retry_after_may_be_a_date():
    assert 900 < retry_after({"Retry-After": formatdate(time.time() + 1000, usegmt=True)}) <= 1000


def test_pauses_double_up_to_the_longest_and_start_again_after_a_success():
    backoff = Backoff(first=1, longest=8)
    for most in [1, 2, 4, *[8] * 2000]:
        assert most / 2 <= backoff.failed() <= most
    backoff.succeeded()
    assert backoff.failed() <= 1
