import csv
import json
import os
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from router.cli.demo.tour import TRAINING
from tests.connectors.webhook.conftest import receiver  # noqa: F401 - a fixture
from tests.docs.pages import Page
from tests.support.kafka import broker, headers  # noqa: F401 - broker is a fixture
from tests.support.needs import program

pytestmark = pytest.mark.slow

TEAMS = {"security": "it.security", "outages": "it.outages"}


def export_solved_tickets(path):
    with path.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["subject", "description", "team"])
        for ticket in map(json.loads, TRAINING.read_text().splitlines()):
            if len(ticket["topics"]) == 1:
                [team] = ticket["topics"]
                table.writerow([ticket["title"], ticket["body"], TEAMS.get(team, team)])


@pytest.fixture
def page(tmp_path, broker, receiver):  # noqa: F811 - imported above
    program("kcat", "kcat")
    export_solved_tickets(tmp_path / "solved.csv")
    servers = {"127.0.0.1:9092": broker.address, "https://hooks.example": receiver.url}
    yield Page("how-to/helpdesk.md", tmp_path, servers)
    for pid in (int(path.read_text()) for path in tmp_path.glob("*.pid")):
        with suppress(OSError):  # it has ended, and its number may now be another's
            if Path(f"/proc/{pid}/cwd").resolve(strict=True) == tmp_path.resolve():
                os.kill(pid, signal.SIGKILL)


def test_two_daemons_route_two_tenants_through_a_kill(page, broker, receiver):  # noqa: F811 - fixtures
    def decisions(topic):
        tickets = (json.loads(record.value()) for record in broker.read(topic))
        return {it["id"]: it["router"] for it in tickets}

    page.follow("Train a model")
    repeat = json.loads(page.follow("Start two daemons").splitlines()[-1])
    assert (repeat["id"], repeat["router"]["repeat_of"]) == (1043, "1042")
    assert broker.config("helpdesk.memory")["cleanup.policy"] == "compact"

    page.follow("Kill one")
    assert page.follow("Read a team's tickets").strip() == "10002"
    read = [line.split() for line in (page.folder / "billing.txt").read_text().splitlines()]
    sent = {(tenant, n) for tenant in ("north", "south") for n in range(10_001, 15_001)}
    sent |= {("north", 1042), ("north", 2000)}
    assert {(topic.split(".")[1], int(number)) for topic, number, _ in read} == sent
    assert len({headers(it)["router.dedupe_key"] for it in broker.read("audit")}) == len(sent)
    assert ["team.north.billing", "2000", "thread"] in read
    assert decisions("team.south.it")[2000]["follows"] == "1042"
    assert list(decisions("team.north.repeats")) == [1043] and not decisions("team.south.repeats")

    reply = json.loads(page.follow("Correct a ticket").splitlines()[-1])
    assert (reply["id"], reply["router"]["decided_by"]) == (2001, "correction")

    page.follow("Tell the on-call channel")
    assert {request.json["text"].splitlines()[0] for request in receiver.requests} == {
        "URGENT [oncall] Call me",
        "URGENT [oncall] OUTAGE: production down",
        "[oncall] Flight",
    }
