"""Transactions whose records the journal has lost, or cannot read."""

import re
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import pytest

from harness import wait_until
from transacting import PATIENT, answering, begin, listed, look, move, saga, wait_for

EDITOR = Path(__file__).with_name("edit_journal.py")
OPEN_TABLE = b"t\x0dtransactions" + bytes(8)  # As docs/journal.md lays it out.


def damage(sidecar, put, delete=()):
    (library, *_) = re.findall(r"\S+/librocksdb\S+", Path(f"/proc/{sidecar.pid}/maps").read_text())
    changes = [f"{(OPEN_TABLE + key).hex()}={value.hex()}" for key, value in put.items()]
    changes += [(OPEN_TABLE + key).hex() for key in delete]
    sidecar.stop()
    command = [sys.executable, EDITOR, library, sidecar.journal_path / "db", *changes]
    subprocess.run(command, check=True)
    sidecar.start()


@pytest.mark.parametrize(
    ("garbled", "lost", "steps", "decision"),
    [([b"pt"], [], 2, None), ([b"dt"], [], 0, "rollback"), ([], [b"dt", b"pt"], 0, None)],
    ids=["progress", "definition", "both lost"],
)
def test_a_damaged_transaction_is_stuck_until_a_person_resolves_it(
    make_sidecar, app, garbled, lost, steps, decision
):
    app.answer = answering({"action 02": 409, "compensate 02": 500})
    sidecar = make_sidecar(transactions={"retry": PATIENT["retry"] | {"attempts": 5}})
    begin(sidecar, "t", saga(app)).expect(202)
    wait_until(lambda: "compensate" in (look(sidecar, "t")["error"] or ""), "a failed undo")
    damage(sidecar, dict.fromkeys(garbled, b"\x02 of a later format"), lost)

    for restart in (sidecar.crash_and_restart, lambda: None):
        wait_until(lambda: sidecar.get("/v1/transactions/t").status == 200, "the stand-in")
        shown = wait_for(sidecar, "t", "stuck")
        assert (len(shown["steps"]), shown["decision"]) == (steps, decision)
        assert ["damaged" in line["error"] for line in listed(sidecar)] == [True]
        assert sidecar.metric("outrider_transactions_open", state="stuck") == 1
        assert "only be resolved" in move(sidecar, "t", "rollback").problem(409)
        restart()

    resolution = {"outcome": "rollback", "calls": "", "note": "refunded"}
    assert move(sidecar, "t", "resolve", resolution).expect(200)["state"] == "rolled_back"
    assert sidecar.metric("outrider_transactions_open") == 0
    sidecar.restart()
    assert look(sidecar, "t")["note"] == "refunded"
    assert listed(sidecar, state="open") == [] and len(app.calls) == 3


def test_a_line_that_outlived_its_transaction_is_cleared_away(sidecar, app):
    ended = begin(sidecar, "t", saga(app), wait="30s").expect(200)
    created_ms = round(datetime.fromisoformat(ended["created_at"]).timestamp() * 1000)
    running = b"s\x02" + (~created_ms).to_bytes(8, signed=True) + b"t"
    damage(sidecar, {running: b"\x01\x01\x10\x01"})

    wait_until(lambda: sidecar.metric("outrider_transactions_ended_total") == 1, "the mending")
    wait_until(lambda: listed(sidecar, state="open") == [], "the line to go")
    assert look(sidecar, "t") == ended and sidecar.metric("outrider_transactions_open") == 0
