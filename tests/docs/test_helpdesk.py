import csv
import json

import pytest

from router.cli.demo.catalogue import TRAINING
from tests.docs.pages import Page
from tests.support.kafka import broker  # noqa: F401 - a fixture
from tests.support.needs import program

pytestmark = pytest.mark.slow


def export_solved_tickets(path):
    with path.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["subject", "description", "team"])
        for ticket in map(json.loads, TRAINING.read_text().splitlines()):
            if len(ticket["topics"]) == 1:
                table.writerow([ticket["title"], ticket["body"], *ticket["topics"]])


def test_both_tenants_tickets_reach_the_team(tmp_path, broker):  # noqa: F811 - imported above
    program("kcat", "kcat")
    export_solved_tickets(tmp_path / "solved.csv")
    address = broker.options()["bootstrap.servers"]
    page = Page("how-to/helpdesk.md", tmp_path, {"127.0.0.1:9092": address})
    page.follow("Train a model")
    assert "Invoice is wrong" in page.follow("Route the tickets")
    read = page.follow("Read a team's tickets")
    assert [line.split()[:2] for line in read.splitlines()] == [
        ["north", "1042"],
        ["south", "1042"],
    ]
