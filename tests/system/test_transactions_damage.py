"""Transactions whose records the journal has lost, or cannot read."""

import contextlib
import ctypes
import re
from datetime import datetime
from pathlib import Path

import pytest

from harness import wait_until
from transacting import PATIENT, answering, begin, listed, look, move, saga, wait_for


class OpenTable:
    """Writes to the table of open transactions, as docs/journal.md lays it out."""

    PREFIX = b"t\x0dtransactions" + bytes(8)

    def __init__(self, library, path):
        self._rocks = ctypes.CDLL(library)
        self._options = self._make("writeoptions_create")
        self._database = self._make("open", self._make("options_create"), bytes(path))

    def put(self, key, value):
        self._make("put", self._database, self._options, *_sized(self.PREFIX + key), *_sized(value))

    def delete(self, key):
        self._make("delete", self._database, self._options, *_sized(self.PREFIX + key))

    def close(self):
        self._make("close", self._database)

    def _make(self, name, *arguments):
        function, failure = getattr(self._rocks, f"rocksdb_{name}"), ctypes.c_char_p()
        function.restype = ctypes.c_void_p
        result = function(*arguments, ctypes.byref(failure))
        assert failure.value is None
        return ctypes.c_void_p(result)


def _sized(data):
    return data, ctypes.c_size_t(len(data))


@contextlib.contextmanager
def damaging(sidecar):
    (library, *_) = re.findall(r"\S+/librocksdb\S+", Path(f"/proc/{sidecar.pid}/maps").read_text())
    sidecar.stop()
    with contextlib.closing(OpenTable(library, sidecar.journal_path / "db")) as table:
        yield table
    sidecar.start()


@pytest.mark.parametrize(
    ("garbled", "lost", "steps", "decision"),
    [([b"p"], [], 2, None), ([b"d"], [], 0, "rollback"), ([], [b"d", b"p"], 0, None)],
    ids=["progress", "definition", "both lost"],
)
def test_a_damaged_transaction_is_stuck_until_a_person_resolves_it(
    make_sidecar, app, garbled, lost, steps, decision
):
    app.answer = answering({"action 02": 409, "compensate 02": 500})
    sidecar = make_sidecar(transactions={"retry": PATIENT["retry"] | {"attempts": 5}})
    begin(sidecar, "t", saga(app)).expect(202)
    wait_until(lambda: "compensate" in (look(sidecar, "t")["error"] or ""), "a failed undo")
    with damaging(sidecar) as table:
        for kind in garbled:
            table.put(kind + b"t", b"\x02 of a later format")
        for kind in lost:
            table.delete(kind + b"t")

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
    with damaging(sidecar) as table:
        running = b"s\x02" + (~created_ms).to_bytes(8, signed=True) + b"t"
        table.put(running, b"\x01\x01\x10\x01")

    wait_until(lambda: sidecar.metric("outrider_transactions_ended_total") == 1, "the mending")
    wait_until(lambda: listed(sidecar, state="open") == [], "the line to go")
    assert look(sidecar, "t") == ended and sidecar.metric("outrider_transactions_open") == 0
