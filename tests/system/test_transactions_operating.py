"""Transactions that are refused, get stuck, pile up, or outlive their process."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import HANG, SANITIZED, Reply, outrider, wait_until
from transacting import (
    PATIENT,
    QUICK,
    answering,
    begin,
    branch,
    call_states,
    deeds,
    listed,
    look,
    message,
    move,
    query,
    saga,
    tcc,
    wait_for,
)


def test_a_malformed_definition_names_its_fault_and_changes_nothing(sidecar, app, topic):
    def acting(action):
        return {"type": "saga", "steps": [{"action": app.url}, {"action": action}]}

    faults = [
        ({"type": "xa"}, 400, '"type" must be'),
        ({"type": "saga", "steps": []}, 400, "at least one step"),
        ({"type": "saga", "steps": 7}, 400, '"steps"'),
        ({"type": "tcc", "steps": []}, 400, 'no field "steps"'),
        ({"type": "saga", "steps": [{"acton": app.url}]}, 400, 'steps[0]: unknown field "acton"'),
        ({"type": "tcc", "branches": [{"try": app.url}]}, 400, '"confirm" is missing'),
        ({"type": "tcc", "branches": [branch(app, "b")] * 2}, 400, 'are named "b"'),
        (saga(app, timeout=30), 400, '"timeout"'),
        (saga(app, 100), 413, "99 steps"),
        (message(app, topic), 400, "is empty"),
        (message(app, topic, "m", check=None), 400, '"check"'),
        (message(app, "no topic", "m"), 400, "messages[0]"),
        (message(app, topic, "m" * 1_100_000), 413, "limits.message_size"),
        (acting("stock/take"), 400, "steps[1]: action"),
        (acting(f"{app.url}?op=cancel"), 400, '"op"'),
        (acting({"url": app.url, "headers": {"X": "a\r\nY: b"}}), 400, 'header "X"'),
        (acting({"url": app.url, "headers": {"host": "other"}}), 400, "cannot set"),
        (acting({"url": app.url, "publish": {}}), 400, "no other field"),
    ]
    for definition, status, words in faults:
        assert words in begin(sidecar, "t", definition).problem(status)
    for body in ("", "[]", '{"type":"tcc"', '{"type":"tcc"} x', '{"type":"tcc","type":"tcc"}'):
        sidecar.request("PUT", "/v1/transactions/t", body).problem(400)
    for name in ("a%20b", "a%2Fb", "a%00", "x" * 129):
        assert "id is" in begin(sidecar, name, saga(app)).problem(400)
    for verb in ("commit", "rollback", "retry", "resolve"):
        move(sidecar, "t", verb).problem(404)
    sidecar.get("/v1/transactions", state="open?").problem(400)
    sidecar.get("/v1/transactions", cursor="stuck").problem(400)
    assert listed(sidecar) == [] and app.calls == []


def test_a_url_must_be_allowed_when_it_is_given_and_when_it_is_called(make_sidecar, app, make_app):
    other = make_app()
    app.answer = lambda _: 500
    sidecar = make_sidecar(transactions={"allow": [app.url], **PATIENT})
    outside = saga(app)
    outside["steps"][1] = {"action": app.url, "compensate": other.url}
    assert "transactions.allow" in begin(sidecar, "outside", outside).problem(422)
    begin(sidecar, "open", {"type": "tcc"}).expect(202)
    move(sidecar, "open", "branches", branch(other, "b")).problem(422)
    begin(sidecar, "t", saga(app)).expect(202)
    wait_for(sidecar, "t", "stuck")

    sidecar.configure(transactions={"allow": [other.url]})
    sidecar.restart()

    assert "transactions.allow" in move(sidecar, "t", "retry").expect(202)["error"]
    assert len(app.calls) == 1 and other.calls == []


def test_a_journal_that_dies_with_the_pod_takes_no_transaction(make_sidecar, app):
    sidecar = make_sidecar(journal={"ephemeral": True})
    assert "journal.ephemeral" in begin(sidecar, "t", saga(app)).problem(422)
    assert app.calls == []


def test_a_stuck_undo_is_reported_and_retried_while_the_others_go_on(make_sidecar, app):
    answers = {"action 03": 409, "compensate 02": 500}
    app.answer = answering(answers)
    sidecar = make_sidecar(transactions=QUICK)
    begin(sidecar, "t", saga(app, 3)).expect(202)

    wait_until(lambda: deeds(app).count("compensate 02") > 4, "retries of the stuck call")
    wait_until(lambda: call_states(look(sidecar, "t"))[0] == ["done", "done"], "the other undo")
    sidecar.wait_for_log("transaction t is stuck")
    assert deeds(app)[4:7] == ["compensate 02"] * 3
    sidecar.crash_and_restart()
    assert look(sidecar, "t")["state"] == "stuck"
    assert sidecar.metric("outrider_transactions_stuck") == 1
    assert [each["error"] for each in listed(sidecar, state="stuck")] == [
        "02: compensate: HTTP 500"
    ]

    answers.clear()
    wait_for(sidecar, "t", "rolled_back")
    assert sidecar.metric("outrider_transactions_open") == 0 and listed(sidecar, state="open") == []


def test_a_call_that_is_still_running_gets_ten_times_the_attempts(make_sidecar, app):
    app.answer = lambda _: 425
    sidecar = make_sidecar(transactions=PATIENT)
    begin(sidecar, "t", saga(app)).expect(202)

    def state_after(attempts):
        def seen():
            shown = look(sidecar, "t")
            return shown["steps"][0]["calls"][0]["attempts"] == attempts and shown["state"]

        return wait_until(seen, f"attempt {attempts}")

    for attempts in range(1, 10):
        assert state_after(attempts) == "running"
        move(sidecar, "t", "retry").expect(202)
    assert state_after(10) == "stuck"


def test_a_person_retries_and_resolves_from_the_command_line(make_sidecar, app):
    answers = {"try 01": Reply(200, '{"n":1.10,"big":1e400}'), "confirm 01": 409, "confirm 02": 500}
    app.answer = answering(answers)
    sidecar = make_sidecar(transactions=PATIENT)
    begin(sidecar, "t", tcc(app)).expect(202)
    wait_until(
        lambda: call_states(look(sidecar, "t")) == [["done", "stuck"]] * 2, "two stuck calls"
    )

    def command(*words, status=0):
        result = outrider("transactions", *words, *sidecar.client_options)
        assert result.returncode == status, result.stderr
        return result.stdout + result.stderr

    assert "b0: confirm: HTTP 409" in command("list", "--state", "stuck")
    assert "HTTP 500" in (shown := command("show", "t")) and '{"n":1.10,"big":1e400}' in shown
    assert "final" in command("resolve", "t", "--outcome", "rollback", status=1)
    assert "final" in command("rollback", "t", status=1)
    assert '"confirm 02" is stuck' in command("resolve", "t", "--calls", "confirm 01", status=1)
    del answers["confirm 02"]
    command("retry", "t")
    wait_until(lambda: call_states(look(sidecar, "t"))[1] == ["done", "done"], "the retry")
    named = "--calls", "Confirm 01, confirm 02"
    ended = json.loads(command("resolve", "t", *named, "--note", "booked by hand", "--json"))

    assert (ended["state"], ended["note"]) == ("committed", "booked by hand")
    assert call_states(ended)[0] == ["done", "resolved"]
    assert "committed" in command("commit", "t", "--wait", "1s")
    assert "only a stuck" in command("resolve", "t", status=1)
    assert "has ended" in command("retry", "t", status=1)


@pytest.mark.parametrize(
    ("outcome", "state", "then"),
    [("commit", "committed", "action 02"), ("rollback", "rolled_back", "compensate 01")],
)
def test_an_undecided_one_goes_on_as_a_person_resolves_it(make_sidecar, app, outcome, state, then):
    app.answer = answering({"action 01": 500})
    sidecar = make_sidecar(transactions=PATIENT)
    begin(sidecar, "t", saga(app)).expect(202)
    wait_for(sidecar, "t", "stuck")
    assert "give the outcome" in move(sidecar, "t", "resolve").problem(409)
    move(sidecar, "t", "resolve", {"outcom": outcome}).problem(400)

    ended = move(sidecar, "t", "resolve", {"outcome": outcome}, wait="30s").expect(200)

    assert (ended["state"], ended["decided_by"]) == (state, "person")
    assert deeds(app) == ["action 01", then]


def test_a_list_pages_through_every_state_newest_first(sidecar, app, topic):
    for number in range(9):
        begin(sidecar, f"t.{number}", message(app, topic, "m", timeout="1h")).expect(202)
        if number % 3:
            move(sidecar, f"t.{number}", "commit" if number % 3 == 1 else "rollback").expect(200)

    everything = listed(sidecar, limit=2)

    states = ["prepared"] * 3 + ["rolled_back"] * 3 + ["committed"] * 3
    assert [each["state"] for each in everything] == states
    assert len({each["id"] for each in everything}) == 9
    committed = listed(sidecar, state="committed", limit=1)
    assert committed == everything[6:]
    assert (times := [each["created_at"] for each in committed]) == sorted(times, reverse=True)


def test_ended_transactions_are_cleaned_up_and_give_their_room_back(make_sidecar, app, topic):
    sidecar = make_sidecar(journal={"max_size": "4MiB"}, transactions={"keep": "1s"})
    large = message(app, topic, "x" * 200_000, timeout="1h")
    names = []
    while (answer := begin(sidecar, f"t{len(names)}", large)).status == 202:
        names.append(f"t{len(names)}")
        assert len(names) < 30, "open transactions do not count against the quota"
    assert "journal is full" in answer.problem(503)
    sidecar.restart()
    begin(sidecar, "more", large).problem(503)
    sidecar.publish(topic, "there is still room for this").expect(202)

    move(sidecar, names[0], "commit").expect(200)
    for name in names[1:]:
        move(sidecar, name, "rollback").expect(200)

    wait_until(lambda: listed(sidecar) == [], "the clean-up")
    sidecar.get(f"/v1/transactions/{names[0]}").problem(404)
    wait_until(lambda: sidecar.status()["journal"]["size"] < 10_000, "the room")


def test_a_participant_that_hangs_holds_up_no_other_and_costs_no_memory(
    make_sidecar, app, make_app
):
    dead = make_app(lambda _: HANG)
    sidecar = make_sidecar(transactions={"concurrency": 4, "call_timeout": "1h", **QUICK})
    heavy = {"type": "saga", "steps": [{"action": {"url": dead.url, "body": "x" * 400_000}}]}
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: begin(sidecar, f"dead-{n}", heavy).expect(202), range(300)))

    assert begin(sidecar, "t", saga(app), wait="30s").expect(200)["state"] == "committed"
    assert len(dead.wait_for_calls(4)) == 4
    assert SANITIZED or sidecar.peak_rss_mib() < 96
    sidecar.kill()


def test_those_turned_away_for_lack_of_room_get_their_turn(make_sidecar, app):
    app.answer = lambda _: HANG
    sidecar = make_sidecar(transactions={"concurrency": 2, "call_timeout": "1h", **QUICK})
    heavy = {"type": "saga", "steps": [{"action": {"url": app.url, "body": "x" * 1_000_000}}]}
    for number in range(16):
        begin(sidecar, f"t{number}", heavy).expect(202)
    app.answer = lambda _: 200
    app.stop()
    app.start()
    wait_until(lambda: len({query(call)["gid"] for call in app.acked}) == 16, "every call")


def test_drain_finishes_open_transactions_or_says_that_they_are_left(
    make_sidecar, kafka, app, topic
):
    app.answer = lambda _: 500
    sidecar = make_sidecar(transactions=QUICK)
    definition = saga(app)
    definition["steps"][1] = {"action": {"publish": {"topic": topic, "text": "at last"}}}
    begin(sidecar, "t", definition).expect(202)
    sidecar.stop()
    assert "1 open transactions are left" in sidecar.log

    result = outrider("drain", "--config", sidecar.config_path, "--timeout", "500ms")
    assert result.returncode == 3 and "1 open transactions are left" in result.stdout

    app.answer = lambda _: 200
    result = outrider("drain", "--config", sidecar.config_path)
    assert result.returncode == 0 and result.stdout.endswith("1 sent; nothing is left\n")
    assert [record.value for record in kafka.read(topic)] == [b"at last"]


def test_a_stop_lets_a_short_saga_finish(sidecar, app):
    def slow(_):
        wait_until(lambda: "stopping within" in sidecar.log, "the signal")
        return 200

    app.answer = slow
    begin(sidecar, "t", saga(app)).expect(202)
    sidecar.restart()
    wait_for(sidecar, "t", "committed")
    assert deeds(app) == ["action 01", "action 02"]


def test_a_clock_that_jumps_neither_hastens_nor_holds_up_a_wait(make_sidecar, app, clock):
    answers = {"action 01": 500}
    app.answer = answering(answers)
    sidecar = make_sidecar(env=clock.env, transactions=QUICK)
    begin(sidecar, "patient", {"type": "tcc", "timeout": "1h"}).expect(202)
    begin(sidecar, "failing", saga(app)).expect(202)

    for days in (2, -2):
        clock.set_date(days_ahead=days)
        app.wait_for_calls(len(app.calls) + 3)
        assert look(sidecar, "patient")["state"] == "prepared"

    sidecar.kill()
    answers.clear()
    sidecar.start()
    wait_until(lambda: "action 02" in deeds(app), "a retry after a restart in the past")
    expiry = time.strptime(look(sidecar, "patient")["timeout_at"][:10], "%Y-%m-%d")
    assert time.mktime(expiry) < time.time() - 12 * 3600
