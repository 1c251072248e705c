"""What a mirror copies, and how it rides out trouble."""

from harness import Record, wait_until
from mirroring import mirror, mirror_status, wait_for_mirror


def values(records):
    return [record.value for record in records]


def numbered(count, start=0, keys=5):
    return [Record(b"%d" % n, key=b"k%d" % (n % keys)) for n in range(start, start + count)]


def by_key(records):
    keys = {}
    for record in records:
        keys.setdefault(record.key, []).append(int(record.value))
    return keys


def test_a_copy_keeps_all_of_its_record(east, west, shared_topic, make_site_sidecar):
    headers = [("a", b"1"), ("a", b""), ("null", None), ("bytes", b"\x00\xff")]
    records = [
        Record(b"\x00\xff", b"\x00\r\n", headers, timestamp=1_700_000_000_123),
        Record(None, b""),
        Record(b"", None),
    ]
    east.kafka.configure_topic(shared_topic, {"retention.ms": -1})
    west.kafka.configure_topic(shared_topic, {"retention.ms": -1})
    east.kafka.produce(shared_topic, records)
    sidecar = make_site_sidecar(east, mirror(shared_topic, west.kafka.address))
    published = sidecar.publish(shared_topic, "published", key="k").expect(202)["id"]

    copies = west.kafka.read(shared_topic, 4)
    assert [(r.key, r.value, r.user_headers, r.timestamp) for r in copies] == [
        (r.key, r.value, r.user_headers, r.timestamp) for r in east.kafka.read(shared_topic)
    ]
    assert copies[3].id == published
    assert {copy.header("outrider-origin") for copy in copies} == {b"east"}
    east.wait_until_mirrored(sidecar, shared_topic)
    assert sidecar.metric("outrider_mirror_copied_total") == 4
    assert "is pushed or mirrored" in sidecar.post("/v1/subscriptions/out/pull").problem(409)


def test_partitions_are_kept_if_there_are_as_many_and_otherwise_follow_the_key(
    east, west, make_site_sidecar
):
    same, other = (east.kafka.create_topic(partitions=4) for _ in range(2))
    west.kafka.create_topic(same, partitions=4)
    west.kafka.create_topic(other, partitions=15)
    east.kafka.produce(same, [Record("v", "TT0124", partition=n) for n in range(4)])
    east.kafka.produce(other, [Record("v", "TT0124", partition=3), Record("v", partition=2)])
    make_site_sidecar(east, mirror(same, west.kafka.address, topics=[same, other]))

    assert [copy.partition for copy in west.kafka.read(same, 4)] == [0, 1, 2, 3]
    assert [(c.key, c.partition) for c in west.kafka.read(other, 2)] == [(None, 2), (b"TT0124", 10)]


def test_a_filter_selects_by_header_and_leaves_out_tombstones(
    east, west, shared_topic, make_site_sidecar
):
    def record(value, tenant, scope="global"):
        return Record(value, "k", [("tenant", tenant), ("scope", scope)])

    wanted = [record(b"1", "acme"), record(b"2", "zenith")]
    unwanted = [record("", "acme2"), record("", None), record("", "acme", "local"), Record("")]
    east.kafka.produce(shared_topic, [wanted[0], *unwanted, wanted[1], record(None, "acme")])
    chosen = {"headers": {"tenant": ["acme", "zenith"], "scope": "global"}, "tombstones": False}
    sidecar = make_site_sidecar(east, mirror(shared_topic, west.kafka.address, filter=chosen))

    east.wait_until_mirrored(sidecar, shared_topic)
    assert values(west.kafka.read(shared_topic)) == values(wanted)
    assert sidecar.metric("outrider_subscription_filtered_total") == 5


def test_a_cut_link_holds_the_offset_spends_nothing_and_is_caught_up_in_order(
    east, west, shared_topic, far_link, make_site_sidecar
):
    impatient = {"timeout": "10ms", "retry": {"attempts": 1, "max_age": "1ms"}, "window": "256KiB"}
    far_link.cut()
    sidecar = make_site_sidecar(east, mirror(shared_topic, far_link.address, **impatient))
    east.kafka.produce(shared_topic, numbered(10))
    far_link.heal()
    east.wait_until_mirrored(sidecar, shared_topic)

    far_link.cut()
    east.kafka.produce(shared_topic, numbered(5000, start=10))
    wait_until(lambda: sidecar.metric("outrider_mirror_reachable") == 0, "the outage to show")
    wait_until(lambda: sidecar.metric("outrider_mirror_lag_seconds") > 0.5, "the lag to show")
    assert far_link.address in wait_for_mirror(sidecar, "waiting")["error"]
    assert east.kafka.committed(f"{sidecar.app}.out", shared_topic)[0].offset == 10

    far_link.heal()
    east.wait_until_mirrored(sidecar, shared_topic)
    assert values(west.kafka.read(shared_topic)) == values(numbered(5010))
    (status,) = sidecar.status()["subscriptions"]
    assert status["failed"] == status["rejected"] == status["dead_lettered"] == 0
    assert (status["mode"], status["mirror"]["state"]) == ("mirror", "copying")
    assert sidecar.metric("outrider_mirror_lag_seconds") == 0


def test_a_copy_that_is_stored_but_not_confirmed_is_sent_again_after_a_crash(
    east, west, shared_topic, far_link, make_site_sidecar
):
    far_link.lose_confirmations()
    east.kafka.produce(shared_topic, numbered(100))
    quick = {"session.timeout.ms": 1000}
    sidecar = make_site_sidecar(east, mirror(shared_topic, far_link.address), kafka=quick)
    wait_until(lambda: far_link.lost_confirmations > 0, "a lost confirmation")
    sidecar.kill()
    assert east.kafka.lag(f"{sidecar.app}.out", shared_topic) == 100

    far_link.heal()
    east.wait_until_mirrored(sidecar.start(), shared_topic)
    copies = west.kafka.read(shared_topic)
    assert values(copies[-100:]) == values(numbered(100))
    assert len(copies) > len({copy.id for copy in copies}) == 100


def test_a_missing_far_topic_is_waited_for_and_holds_up_no_other(
    east, west, shared_topic, make_site_sidecar
):
    missing = east.kafka.create_topic()
    east.kafka.produce(missing, numbered(2000))
    settings = mirror(missing, west.kafka.address, topics=[missing, shared_topic], window="256KiB")
    sidecar = make_site_sidecar(east, settings)
    assert f'"{missing}" does not exist' in wait_for_mirror(sidecar, "waiting")["error"]
    east.kafka.produce(shared_topic, ["flows"])
    assert values(west.kafka.read(shared_topic, 1)) == [b"flows"]

    west.kafka.create_topic(missing)
    assert values(west.kafka.read(missing, 2000)) == values(numbered(2000))
    assert sidecar.metric("outrider_subscription_dead_lettered_total") == 0


def test_many_partitions_of_a_missing_far_topic_leave_room_in_the_window(
    east, west, shared_topic, make_site_sidecar
):
    missing = east.kafka.create_topic(partitions=50)
    east.kafka.produce(missing, numbered(25_000, keys=1000))
    settings = mirror(missing, west.kafka.address, topics=[missing, shared_topic], window="4MiB")
    sidecar = make_site_sidecar(east, settings)
    shared_size = 3.5 * 2**20
    held = "outrider_subscription_window_bytes"
    wait_until(lambda: sidecar.metric(held) > shared_size + 10_000, "the rationing to begin")

    east.kafka.produce(shared_topic, numbered(100))
    assert by_key(west.kafka.read(shared_topic, 100)) == by_key(numbered(100))


def test_only_records_that_the_far_cluster_refuses_become_dead_letters_and_they_replay(
    east, west, topic, make_site_sidecar
):
    west.kafka.create_topic(topic, config={"max.message.bytes": 2000})
    large = [Record(b"%03d" % n * 1000, "k0") for n in range(25)]
    east.kafka.produce(topic, [*numbered(20), *large, *numbered(20, start=20)])
    sidecar = make_site_sidecar(east, mirror(topic, west.kafka.address))

    letters = sidecar.wait_for_dead_letters(25)
    east.wait_until_mirrored(sidecar, topic)
    assert all("too large" in letter["error"] for letter in letters)
    assert [*dict.fromkeys(values(west.kafka.read(topic)))] == values(numbered(40))

    west.kafka.configure_topic(topic, {"max.message.bytes": 1_000_000})
    sidecar.post("/v1/dead-letters/replay", json={"all": True}).expect(202)
    wait_until(lambda: not sidecar.dead_letters(), "the replays")
    replayed = [copy for copy in west.kafka.read(topic) if len(copy.value) > 2000]
    assert sorted(values(replayed)) == values(large)


def test_copies_of_a_revoked_partition_do_not_land_after_the_next_owners(
    east, west, shared_topic, far_link, make_site_sidecar
):
    first = make_site_sidecar(east, mirror(shared_topic, far_link.address))
    east.kafka.produce(shared_topic, numbered(1))
    east.wait_until_mirrored(first, shared_topic)
    far_link.cut()
    wait_until(lambda: first.metric("outrider_mirror_reachable") == 0, "the outage to show")
    east.kafka.produce(shared_topic, numbered(50, start=1))
    wait_until(lambda: first.metric("outrider_subscription_in_flight") == 50, "the stale copies")

    standby = make_site_sidecar(east, mirror(shared_topic, west.kafka.address))
    first.post("/v1/quiesce").expect(200)
    east.kafka.produce(shared_topic, numbered(50, start=51))
    east.wait_until_mirrored(standby, shared_topic)
    far_link.heal()
    wait_until(lambda: first.metric("outrider_mirror_reachable") == 1, "the link to be back")
    first.stop()
    assert values(west.kafka.read(shared_topic)) == values(numbered(101))


def test_a_handover_under_way_repeats_nothing(east, west, make_site_sidecar):
    topic = west.kafka.create_topic(east.kafka.create_topic(partitions=4), partitions=4)
    settings = mirror(topic, west.kafka.address, handover_timeout="1m")
    east.kafka.produce(topic, numbered(20_000, keys=50))
    first = make_site_sidecar(east, settings)
    wait_until(lambda: mirror_status(first)["copied"] > 0, "the first copies")
    first.stop()

    east.wait_until_mirrored(make_site_sidecar(east, settings), topic)
    assert by_key(west.kafka.read(topic)) == by_key(numbered(20_000, keys=50))
