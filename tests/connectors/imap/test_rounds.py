import asyncio

from structlog.testing import capture_logs

from router.connectors.imap.watcher import Rounds


async def test_an_unforeseen_fault_is_logged_without_its_words_and_the_rounds_go_on():
    loop, went_on = asyncio.get_running_loop(), asyncio.Event()
    faults = [None, KeyError("Subject: secret")]

    def work():
        if not faults:
            loop.call_soon_threadsafe(went_on.set)
        elif fault := faults.pop(0):
            raise fault

    rounds = Rounds(work, 0.01, "corrections")
    with capture_logs() as logs:
        await rounds.start()
        await asyncio.wait_for(went_on.wait(), 30)
    rounds.stop()
    assert [entry["cause"] for entry in logs] == ["KeyError"]
