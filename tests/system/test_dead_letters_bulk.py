"""Many dead letters: filters, paging, groups and jobs."""

import time

import pytest

from dead_letter_support import (
    COMPACTED,
    PATH,
    answered,
    ids,
    letter_id,
    letter_record,
    page,
    reject,
    subscription,
    time_text,
)
from harness import Record, outrider, unique, wait_until

COUNT = 1200
START = 1_700_000_000


def facts(number):
    return {
        "subscription": "s" if number % 3 else "elsewhere",
        "topic": "refunds" if number % 5 == 0 else "orders",
        "error": "timed out" if number % 4 == 0 else "HTTP 500: Declined",
        "key": f"k{number % 100}",
    }


@pytest.fixture
def stocked(kafka, topic, app, make_sidecar, app_name):
    """A pod with the subscription `s`, and letters of which ten share each moment."""
    name = kafka.create_topic(f"{app_name}.dead-letters", partitions=2, config=COMPACTED)
    kafka.produce(
        name, (letter_record(n, app_name, at=START + n // 10, **facts(n)) for n in range(COUNT))
    )
    sidecar = make_sidecar(subscriptions=[subscription(topic, app)])
    assert page(sidecar)["total"] == COUNT
    return sidecar


def start(sidecar, action, **order):
    response = answered(lambda: sidecar.post(f"{PATH}/{action}", json=order))
    job = response.expect(202)
    assert response.headers["Location"] == f"{PATH}/jobs/{job['id']}"
    return job


def progress(sidecar, job):
    return sidecar.get(f"{PATH}/jobs/{job['id']}").expect(200)


def finished(sidecar, job):
    wait_until(lambda: progress(sidecar, job)["state"] != "running", "the job to end")
    job = progress(sidecar, job)
    assert job["state"] == "done", job
    return job["matched"], job["done"], job["failed"], job["skipped"]


def test_filters_combine_and_count(stocked):
    cases = [
        ({"subscription": "elsewhere"}, lambda n: n % 3 == 0),
        ({"topic": "refunds", "error": "declined"}, lambda n: n % 5 == 0 and n % 4),
        ({"key": "k7", "subscription": "s"}, lambda n: n % 100 == 7 and n % 3),
        ({"since": time_text(START + 5), "until": time_text(START + 7)}, lambda n: 50 <= n < 70),
        ({"source": "deliver", "until": "1h"}, lambda _: True),
        ({"source": "publish"}, lambda _: False),
    ]
    for filters, passes in cases:
        expected = [letter_id(n) for n in range(COUNT) if passes(n)]
        assert page(stocked, limit=1, **filters)["total"] == len(expected), filters
        assert sorted(each["id"] for each in stocked.dead_letters(**filters)) == expected, filters


def test_paging_misses_and_repeats_nothing_while_letters_come_and_go(stocked, kafka, app_name):
    first = page(stocked, limit=205)
    seen = first["dead_letters"]
    changes = [Record(None, seen[-1]["id"]), letter_record(9999, app_name)]
    kafka.produce(f"{app_name}.dead-letters", changes)
    seen += stocked.dead_letters(limit=333, cursor=first["next"])
    assert sorted(letter["id"] for letter in seen) == [letter_id(n) for n in range(COUNT)]
    times = [letter["dead_at"] for letter in seen]
    assert times == sorted(times, reverse=True)


def test_the_summary_counts_by_error(stocked):
    summary = stocked.get(f"{PATH}/summary", subscription="s", limit=2).expect(200)
    groups = [(group["error"], group["topic"], group["count"]) for group in summary["groups"]]
    assert groups == [("HTTP 500: Declined", "orders", 480), ("timed out", "orders", 160)]
    assert (summary["total"], summary["others"]) == (800, 160)


def test_a_group_s_id_selects_exactly_that_group_on_any_pod(stocked, make_sidecar):
    groups = stocked.get(f"{PATH}/summary").expect(200)["groups"]
    other = make_sidecar()
    assert len(groups) == 8
    for group in groups:
        members = {name: group[name] for name in ("subscription", "topic", "error")}
        expected = [letter_id(n) for n in range(COUNT) if members.items() <= facts(n).items()]
        assert sorted(ids(other, group=group["id"].upper())) == expected

    words = ["dead-letters", "discard", "--group", groups[0]["id"], "--yes"]
    assert "480 of 480" in outrider(*words, "--set", f"listen={stocked.address}").stdout
    assert stocked.get(f"{PATH}/summary").expect(200)["groups"] == groups[1:]


def test_a_wrong_request_changes_nothing_and_names_its_fault(stocked):
    for name, value in [("limit", 0), ("since", "noon"), ("source", "x"), ("cursor", "x")]:
        assert name in stocked.get(PATH, **{name: value}).problem(400)
    assert "hexadecimal" in stocked.get(f"{PATH}/nonsense").problem(404)
    stocked.get(f"{PATH}/jobs/nonsense").problem(404)
    for body, fault in [
        ("", '"all":true'),
        ('{"all":false,"rate":5}', '"all":true'),
        ('{"subscripton":"s"}', "subscripton"),
        ('{"subscription":"","all":true}', "subscription"),
        ('{"group":"billing.orders"}', "group in the summary"),
        ('{"subscription":null,"all":true}', "subscription"),
        ('{"all":true,"dry_run":"yes"}', "dry_run"),
        ('{"all":true,"rate":0}', "rate"),
        ("[]", "JSON object"),
        ("{", "JSON object"),
    ]:
        assert fault in stocked.post(f"{PATH}/discard", body).problem(400)
    assert stocked.get(f"{PATH}/jobs").expect(200) == {"jobs": []}
    assert page(stocked)["total"] == COUNT


def test_a_discard_takes_what_its_dry_run_counted(stocked):
    dry_run = stocked.post(f"{PATH}/discard", json={"topic": "refunds"}, dry_run="true")
    assert dry_run.expect(200)["matched"] == 240
    assert page(stocked)["total"] == COUNT

    assert finished(stocked, start(stocked, "discard", topic="refunds")) == (240, 240, 0, 0)
    assert (page(stocked)["total"], ids(stocked, topic="refunds")) == (960, [])
    assert finished(stocked, start(stocked, "discard", all=True)) == (960, 960, 0, 0)
    assert ids(stocked) == []


def test_a_replay_of_all_tries_each_once_and_keeps_what_it_could_not_deliver(stocked, app):
    app.answer = lambda call: reject("again") if int(call.body) % 300 == 1 else 200
    assert finished(stocked, start(stocked, "replay", all=True)) == (COUNT, 796, 4, 400)
    assert sorted(int(call.body) for call in app.calls) == [n for n in range(COUNT) if n % 3]
    assert sorted(ids(stocked, error="again")) == [letter_id(n) for n in range(1, COUNT, 300)]
    assert page(stocked)["total"] == 404


def test_a_job_tells_why_a_letter_failed_again(stocked, app):
    app.answer = lambda _: reject("no stock")
    job = start(stocked, "replay", key="k1", subscription="s")
    assert finished(stocked, job) == (8, 0, 8, 0)
    assert progress(stocked, job)["last_error"].endswith("rejected: no stock")


def test_a_job_keeps_to_its_rate_shows_progress_and_can_be_cancelled(stocked, app):
    began = time.monotonic()
    job = start(stocked, "replay", subscription="s", rate=5)
    wait_until(lambda: progress(stocked, job)["done"] >= 3, "progress")
    assert stocked.delete(f"{PATH}/jobs/{job['id']}").expect(200)["state"] == "cancelled"
    most = 2 + 5 * (time.monotonic() - began)
    wait_until(lambda: progress(stocked, job)["in_flight"] == 0, "the last replays")
    assert len(app.calls) == progress(stocked, job)["done"] <= most
    assert page(stocked)["total"] == COUNT - len(app.calls)


def test_a_pod_runs_four_jobs_and_remembers_those_and_the_last_twenty(stocked):
    slow = [start(stocked, "discard", key=f"k{n}", rate=0.001)["id"] for n in range(4)]
    assert "4 jobs are running" in stocked.post(f"{PATH}/discard", json={"key": "x"}).problem(409)
    stocked.delete(f"{PATH}/jobs/{slow.pop()}").expect(200)

    empty = [start(stocked, "discard", key="x")["id"] for _ in range(21)]

    listed = [job["id"] for job in stocked.get(f"{PATH}/jobs").expect(200)["jobs"]]
    assert [each for each in reversed(listed) if each in slow + empty] == slow + empty[1:]


def test_two_jobs_at_once_deliver_each_letter_once(stocked, app):
    jobs = [start(stocked, "replay", subscription="s") for _ in range(2)]
    assert sum(finished(stocked, job)[1] for job in jobs) == 800
    assert len(app.calls) == len({call.body for call in app.calls}) == 800


def test_a_job_waits_while_the_journal_is_full(kafka, make_sidecar, app_name):
    later, value = unique("later"), b"x" * 30_000
    name = kafka.create_topic(f"{app_name}.dead-letters", config=COMPACTED)
    kafka.produce(name, [letter_record(1, app_name, source="publish", topic=later, value=value)])
    sidecar = make_sidecar(journal={"max_size": "8MiB"})
    for size in (500_000, 20_000):
        while sidecar.publish(later, bytes(size)).status == 202:
            pass

    job = start(sidecar, "replay", all=True)
    assert "journal" in wait_until(lambda: progress(sidecar, job)["last_error"], "the refusal")
    assert [each["error"] for each in page(sidecar)["dead_letters"]] == ["HTTP 500"]

    kafka.create_topic(later)
    assert finished(sidecar, job) == (1, 1, 0, 0)
    assert [record.value for record in kafka.read(later)].count(value) == 1


@pytest.mark.long
def test_a_job_waits_out_a_kafka_outage(stocked, link, make_sidecar):
    sidecar = make_sidecar(brokers=link.address)
    job = start(sidecar, "discard", key="k1", rate=4)
    link.cut()
    wait_until(lambda: progress(sidecar, job)["last_error"], "the job to meet the outage")
    link.heal()
    assert finished(sidecar, job) == (12, 12, 0, 0)
    assert ids(stocked, key="k1") == []
