"""The course of each type of transaction."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import HANG, RESET, Reply, wait_until
from transacting import (
    QUICK,
    answering,
    begin,
    branch,
    call_states,
    deed,
    deeds,
    look,
    message,
    move,
    query,
    saga,
    tcc,
    wait_for,
)


def outcome(word):
    return Reply(200, json.dumps({"outcome": word}))


def test_messages_are_invisible_until_the_commit_and_go_out_once(sidecar, app, topic, stored):
    for name in ("kept", "dropped"):
        definition = message(app, topic, f"{name} 1", f"{name} 2", timeout="1h")
        assert begin(sidecar, name, definition).expect(202)["state"] == "prepared"
    sidecar.crash_and_restart()
    assert stored(sidecar) == []

    committed = move(sidecar, "kept", "commit").expect(200)
    assert move(sidecar, "dropped", "rollback").expect(200)["state"] == "rolled_back"
    assert move(sidecar, "kept", "commit").expect(200) == committed
    assert "final" in move(sidecar, "kept", "rollback").problem(409)
    assert move(sidecar, "dropped", "commit").expect(409)["state"] == "rolled_back"

    assert [record.value for record in stored(sidecar)][1:] == [b"kept 1", b"kept 2"]
    assert sidecar.message(committed["steps"][0]["result"]["ids"][1])["state"] == "published"
    assert call_states(committed) == [["skipped", "done"]] and app.calls == []


@pytest.mark.parametrize(("word", "values"), [("commit", [b"m"]), ("rollback", [])])
def test_only_a_clear_answer_to_the_check_decides(make_sidecar, app, topic, stored, word, values):
    unclear = [
        200,
        Reply(200, "<html>"),
        outcome("unknown"),
        409,
        Reply(500, outcome("commit").body),
    ]
    answers = [*unclear, outcome(word)]
    app.answer = lambda _: answers.pop(0)
    sidecar = make_sidecar(transactions=QUICK)

    ended = begin(sidecar, "t", message(app, topic, "m", timeout="10ms"), wait="30s").expect(200)

    assert (ended["decision"], ended["decided_by"], answers) == (word, "check", [])
    assert query(app.calls[0]) == {"gid": "t", "trans_type": "msg", "branch_id": "00", "op": "msg"}
    assert [record.value for record in stored(sidecar)] == values


def test_a_commit_that_races_the_checks_rollback_has_one_winner(sidecar, app, topic, stored):
    names = [f"race-{number}" for number in range(24)]
    meetings = {name: threading.Barrier(2, timeout=30) for name in names}
    committed = {name: threading.Event() for name in names}

    def check(call):
        name = query(call)["gid"]
        meetings[name].wait()
        if name == names[0]:
            committed[name].wait(30)
        return outcome("rollback")

    def race(name):
        begin(sidecar, name, message(app, topic, name, timeout="1ms")).expect(202)
        meetings[name].wait()
        if name == names[1]:
            wait_for(sidecar, name, "rolled_back")
        status = move(sidecar, name, "commit").status
        committed[name].set()
        return status

    app.answer = check
    with ThreadPoolExecutor(8) as pool:
        statuses = dict(zip(names, pool.map(race, names), strict=True))

    assert (statuses[names[0]], statuses[names[1]]) == (200, 409)
    for name, status in statuses.items():
        assert look(sidecar, name)["state"] == {200: "committed", 409: "rolled_back"}[status]
    winners = sorted(name for name in names if statuses[name] == 200)
    assert sorted(record.value.decode() for record in stored(sidecar)) == winners


def test_a_saga_runs_in_order_and_keeps_exact_texts(sidecar, app, topic, stored):
    app.answer = lambda _: Reply(201, '{"price": 1.10}')
    definition = f"""\ufeff{{"type": "saga",\r\n "timeout": null, "steps": [
        {{"name": "pay", "action": {{"url": "{app.url}?key=secret", "body": {{"n": 1e400}},
                                    "headers": {{"Authorization": "Bearer secret"}}}}}},
        {{"action": {{"publish": {{"topic": "{topic}", "value": 19.990}}}}}},
        {{"action": "{app.url}"}}]}}"""

    answer = sidecar.request("PUT", "/v1/transactions/a%26op=b?wait=30s", definition)

    assert answer.expect(200)["state"] == "committed" and "secret" not in answer.text
    assert '"result":{"price": 1.10}' in answer.text
    first, last = app.calls
    assert query(first) == {
        "key": "secret",
        "gid": "a&op=b",
        "trans_type": "saga",
        "branch_id": "01",
        "op": "action",
    }
    assert (first.body, first.header("Authorization")) == (b'{"n": 1e400}', "Bearer secret")
    assert first.header("Content-Type") == "application/json"
    assert (deed(last), last.body) == ("action 03", b"{}") and last.started >= first.ended
    assert [record.value for record in stored(sidecar)] == [b"19.990"]


def test_a_failed_saga_is_compensated_in_reverse_with_each_answer(sidecar, app, topic, stored):
    app.answer = answering({"action 01": Reply(200, '{"hold":7}'), "action 03": Reply(409, "no")})
    definition = saga(app, 5)
    definition["steps"][1] = {
        "action": {"publish": {"topic": topic, "text": "done"}},
        "compensate": {"publish": {"topic": topic, "text": "undone"}},
    }
    definition["steps"][3] = definition["steps"][1]

    ended = begin(sidecar, "t", definition, wait="30s").expect(200)

    assert (ended["state"], ended["error"]) == ("rolled_back", "03: action: HTTP 409")
    assert deeds(app) == ["action 01", "action 03", "compensate 03", "compensate 01"]
    assert [call.body for call in app.calls[2:]] == [b"no", b'{"hold":7}']
    assert call_states(ended)[2:] == [["failed", "done"], *[["skipped", "skipped"]] * 2]
    assert ended["steps"][2]["result_text"] == "no"
    assert [record.value for record in stored(sidecar)] == [b"done", b"undone"]


def test_an_answer_that_is_too_long_is_cut_and_not_passed_on(sidecar, app):
    app.answer = answering({"try 01": Reply(200, json.dumps("x" * 20_000))})
    (step,) = begin(sidecar, "t", tcc(app, 1), wait="30s").expect(200)["steps"]
    assert step["result_cut"] and len(step["result_text"]) == 16 * 1024
    assert app.calls[-1].body == b"{}"


def test_anything_but_2xx_and_409_is_retried(make_sidecar, app, make_app):
    elsewhere = make_app()
    answers = [425, 404, 500, RESET, Reply(307, headers={"Location": elsewhere.url}), 204]
    app.answer = lambda _: answers.pop(0)
    ended = begin(make_sidecar(transactions=QUICK), "t", saga(app, 1), wait="30s").expect(200)
    assert (ended["state"], ended["steps"][0]["calls"][0]["attempts"]) == ("committed", 6)
    assert elsewhere.calls == []


@pytest.mark.parametrize("decider", ["timeout", "application"])
def test_an_action_that_may_have_run_is_compensated(make_sidecar, app, decider):
    app.answer = answering({"action 01": HANG if decider == "timeout" else 500})
    sidecar = make_sidecar(transactions=QUICK)
    begin(sidecar, "t", saga(app, timeout="200ms" if decider == "timeout" else None)).expect(202)
    if decider == "application":
        assert "by itself" in move(sidecar, "t", "commit").problem(409)
        move(sidecar, "t", "rollback")

    ended = wait_for(sidecar, "t", "rolled_back")

    assert ended["decided_by"] == decider and set(deeds(app)) <= {"action 01", "compensate 01"}
    assert call_states(ended) == [["abandoned", "done"], ["skipped", "skipped"]]


def test_a_tcc_tries_all_at_once_and_never_cancels_after_deciding_to_confirm(make_sidecar, app):
    all_trying = threading.Barrier(3, timeout=30)
    refusals = [409, 500, 409]

    def answer(call):
        if query(call)["op"] == "try":
            all_trying.wait()
            return Reply(200, f'"{deed(call)}"')
        return refusals.pop() if deed(call) == "confirm 02" and refusals else 200

    app.answer = answer
    ended = begin(make_sidecar(transactions=QUICK), "t", tcc(app, 3), wait="30s").expect(200)

    assert ended["state"] == "committed" and ended["error"] is None
    assert {(deed(call), call.json()) for call in app.calls[3:]} == {
        (f"confirm 0{number}", f"try 0{number}") for number in (1, 2, 3)
    }


def test_a_failed_try_cancels_every_branch_in_reverse(sidecar, app):
    app.answer = answering({"try 02": 409})
    assert begin(sidecar, "t", tcc(app, 3), wait="30s").expect(200)["state"] == "rolled_back"
    assert deeds(app)[3:] == ["cancel 03", "cancel 02", "cancel 01"]


def test_branches_can_be_added_until_the_commit(sidecar, app):
    app.answer = answering({"try 01": Reply(200, "17")})
    begin(sidecar, "t", {"type": "tcc"}).expect(202)
    for _ in range(2):
        added = move(sidecar, "t", "branches", branch(app, "first")).expect(202)
        assert (added["state"], added["steps"][0]["result"]) == ("prepared", 17)
    own_try = branch(app, "first") | {"try": None}
    assert "another branch" in move(sidecar, "t", "branches", own_try).problem(409)
    move(sidecar, "t", "branches", own_try | {"name": "second"}).expect(202)
    sidecar.crash_and_restart()

    assert move(sidecar, "t", "commit", wait="30s").expect(200)["state"] == "committed"
    assert sorted(deeds(app)) == ["confirm 01", "confirm 02", "try 01"]
    move(sidecar, "t", "branches", branch(app, "late")).problem(409)
    assert begin(sidecar, "t", {"type": "tcc"}).expect(200)["state"] == "committed"


def test_a_commit_waits_for_the_tries_and_shuts_out_a_rollback(sidecar, app):
    released = threading.Event()
    app.answer = lambda _: 200 if released.wait(30) else 500
    begin(sidecar, "t", {"type": "tcc"}).expect(202)
    move(sidecar, "t", "branches", branch(app, "slow"), wait="0s").expect(202)

    waiting = move(sidecar, "t", "commit", wait="20ms").expect(202)

    assert (waiting["state"], waiting["decision"]) == ("running", None)
    assert "commit came first" in move(sidecar, "t", "rollback").problem(409)
    released.set()
    wait_for(sidecar, "t", "committed")


def test_a_tcc_that_is_never_committed_is_cancelled_by_itself(sidecar, app):
    begin(sidecar, "t", {"type": "tcc", "timeout": "2s"}).expect(202)
    move(sidecar, "t", "branches", branch(app, "only")).expect(202)
    sidecar.crash_and_restart()
    wait_until(lambda: "cancel 01" in deeds(app), "the cancel")
    assert wait_for(sidecar, "t", "rolled_back")["decided_by"] == "timeout"
    move(sidecar, "t", "commit").problem(409)


def test_a_repeat_runs_nothing_twice_and_other_content_is_refused(sidecar, app):
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: begin(sidecar, "t", saga(app), wait="30s"), range(8)))
    sidecar.crash_and_restart()
    reordered = dict(reversed(saga(app).items()))

    assert all(a.expect(200) == begin(sidecar, "t", reordered).expect(200) for a in answers)
    assert "other content" in begin(sidecar, "t", saga(app, 3)).problem(409)
    assert deeds(app) == ["action 01", "action 02"]
