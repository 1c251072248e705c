"""The console, in a real browser."""

import contextlib
import re
from urllib.parse import urljoin, urlsplit

import pytest
from playwright.sync_api import expect

from browser import button, card, chromium, forwarded, link_to
from dead_letter_support import COMPACTED, ids, letter_id, letter_record, subscription
from harness import SANITIZED, Reply, unique
from harness.database import SERVERS, Outbox
from harness.support import PATIENCE_S
from mirroring import mirror
from transacting import PATIENT, answering, begin, deeds, saga

pytestmark = pytest.mark.xdist_group("console")

MARKUP = '<img src=x onerror="alert(1)"><b>bold</b>'
EXACT = '{"id":590518626939830271,"n":[18446744073709551616,1.10,1e400],"s":"a\\"{,","e":{}}'


@pytest.fixture(scope="module")
def browser():
    if SANITIZED:
        pytest.skip("the page is the same in every build")
    with chromium() as browser:
        yield browser


def is_fault(message):
    return message.type == "error" and "Failed to load resource" not in message.text


@pytest.fixture
def page(browser):
    """Fails the test on an exception, a breach of the page's policy or a call elsewhere."""
    page, faults, hosts = browser.new_page(), [], set()
    page.set_default_timeout(1000 * PATIENCE_S)
    page.on("pageerror", faults.append)
    page.on("console", lambda message: is_fault(message) and faults.append(message.text))
    page.on("request", lambda request: hosts.add(request.url.split("/")[2]))
    yield page
    page.close()
    assert not faults and len(hosts) == 1


@pytest.fixture
def with_letters(kafka, topic, app, app_name, make_sidecar):
    """Makes a sidecar whose dead letters, numbered from 0, have these fields."""

    def make(letters):
        store = kafka.create_topic(f"{app_name}.dead-letters", partitions=1, config=COMPACTED)
        kafka.produce(store, [letter_record(n, app_name, **it) for n, it in enumerate(letters)])
        sidecar = make_sidecar(subscriptions=[subscription(topic, app)])
        sidecar.wait_for_dead_letters(len(letters))
        return sidecar

    return make


def figure(within, name):
    return within.locator(f"dt:text-is('{name}') + dd")


def test_only_the_consoles_files_are_served_without_the_token(make_sidecar):
    sidecar = make_sidecar(token="secret")
    sidecar.default_headers = {}

    for path in ("/console", "/console/main.js"):
        served = sidecar.get(path)
        assert served.status == 200
        assert served.headers["Content-Security-Policy"].startswith("default-src 'none';")
        assert "unsafe" not in served.headers["Content-Security-Policy"]
        sidecar.get(path, {"Host": "example.com"}).problem(403)
    sidecar.get("/console/missing.js").problem(404)
    for path in ("/v1/status", "/openapi.json", "/console/../v1/status", "/nowhere"):
        sidecar.get(path).problem(401)
    sidecar.post("/console").problem(401)


def test_it_asks_for_the_token_and_works_through_a_forwarded_port(page, make_sidecar):
    sidecar = make_sidecar(token="secret")
    with forwarded(sidecar.address) as port:
        page.goto(f"http://localhost:{port}/console/#/dead-letters")
        expect(page.get_by_label("Token")).to_be_focused()
        page.keyboard.type("wrong\n")
        expect(page.get_by_text("That token is wrong.")).to_be_visible()
        page.get_by_label("Token").fill("secret")
        page.keyboard.press("Enter")
        expect(page.get_by_text("No dead letters")).to_be_visible()
        page.reload()
        expect(page.get_by_text("No dead letters")).to_be_visible()
        assert "secret" not in page.url and not page.context.cookies()
        button(page, "Sign out").click()
        expect(page.get_by_label("Token")).to_be_visible()


def test_the_overview_follows_the_sidecar(page, topic, app, link, make_sidecar):
    sidecar = make_sidecar(brokers=link.address, subscriptions=[subscription(topic, app, "orders")])
    page.goto(f"{sidecar.url}/console")
    orders = card(page, "orders")
    expect(figure(orders, "Acked")).to_have_text("0")

    for number in range(3):
        sidecar.publish(topic, str(number)).expect(202)
    expect(figure(orders, "Acked")).to_have_text("3")
    expect(orders.locator("path.area.good")).to_be_visible()
    button(orders, "Pause").press("Enter")
    expect(button(orders, "Resume")).to_be_focused()
    assert sidecar.get("/v1/subscriptions/orders").json()["paused"]

    link.cut()
    sidecar.publish(topic, "waits").expect(202)
    expect(page.get_by_text("Messages wait for Kafka.")).to_be_visible()
    expect(figure(page, "Waiting for Kafka")).to_have_text("1")
    sidecar.kill()
    expect(page.get_by_text("The sidecar does not answer.")).to_be_visible()


def test_a_message_stays_text_and_keeps_its_numbers(page, with_letters):
    history = '[{"attempt":1,"replay":0,"at":"2030-01-02T03:04:05Z","error":"<b>","body":"<b>"}]'
    wild = {"key": MARKUP, "error": MARKUP, "header-h": MARKUP, "history": history}
    values = [MARKUP + "\u202e\x1b", EXACT, b"\x00\xffAB"]
    sidecar = with_letters([{**wild, "value": value} for value in values])
    value = card(page, "Value").locator("pre")

    page.goto(f"{sidecar.url}/console#/dead-letters")
    expect(link_to(page, MARKUP)).to_be_visible()
    expect(page.locator("main img, main b")).to_have_count(0)
    page.goto(f"{sidecar.url}/console#/dead-letters/{letter_id(0)}")
    expect(value).to_have_text(MARKUP + r"\u202e\u001b")
    expect(card(page, "Headers")).to_contain_text(MARKUP)
    expect(card(page, "History")).to_contain_text("<b>")
    expect(page.locator("main img, main b")).to_have_count(0)

    page.goto(f"{sidecar.url}/console#/dead-letters/{letter_id(1)}")
    expect(value).to_contain_text('"id": 590518626939830271,')
    assert re.sub(r"\s", "", value.inner_text()) == EXACT
    button(page, "Text").click()
    expect(value).to_have_text(EXACT)

    page.goto(f"{sidecar.url}/console#/dead-letters/{letter_id(2)}")
    expect(value).to_have_text("000000 00 ff 41 42 ..AB")
    with page.expect_download() as download:
        button(page, "Download").click()
    assert download.value.path().read_bytes() == values[2]


def test_a_history_that_another_producer_wrote_sets_no_attributes(page, with_letters):
    history = '[{"attempt":1,"replay":0,"error":"odd","body":{"id":"planted"}}]'
    sidecar = with_letters([{"history": history}])

    page.goto(f"{sidecar.url}/console#/dead-letters/{letter_id(0)}")

    expect(card(page, "History")).to_contain_text("odd")
    expect(page.locator("#planted")).to_have_count(0)


def test_letters_are_paged_filtered_and_replayed_by_group(page, app, with_letters):
    sidecar = with_letters([{"error": "no stock"}] * 27 + [{"error": "no stock left"}] * 3)
    page.goto(f"{sidecar.url}/console#/dead-letters")
    rows = card(page, "newest first").locator("tbody tr")
    groups = card(page, "By error").locator("tbody tr")
    expect(rows).to_have_count(25)
    link_to(page, "Next page").click()
    expect(rows).to_have_count(5)

    button(groups.first, "Discard…").click()
    expect(page.get_by_role("dialog")).to_contain_text("Discard 27 dead letters?")
    page.keyboard.press("Enter")  # The focus starts on Cancel.
    button(groups.last, "Replay…").click()
    button(page, "Replay 3").click()
    expect(card(page, "Jobs")).to_contain_text("3 of 3 resolved")
    assert sorted(call.body for call in app.calls) == [b"27", b"28", b"29"]
    assert len(ids(sidecar)) == 27

    page.get_by_label("Since").fill("never")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert").last).to_contain_text(re.compile("since", re.I))
    link_to(page, "Clear").click()
    page.get_by_label("Error contains").fill("a&b")
    page.keyboard.press("Enter")
    expect(page.get_by_text("No dead letter matches")).to_be_visible()


@pytest.mark.parametrize(
    "own", [{"error": "no stock"}, {"error": ""}, {"error": "no stock left", "topic": ""}]
)
def test_discarding_a_group_takes_no_other_letter(page, with_letters, own):
    others = [{"error": "no stock left"}, {"error": "NO STOCK"}]
    sidecar = with_letters([*others, own, own])
    page.goto(f"{sidecar.url}/console#/dead-letters")

    button(card(page, "By error").locator("tbody tr").first, "Discard…").click()
    expect(figure(page.get_by_role("dialog"), "Error")).to_have_text(own["error"] or "None given")
    button(page, "Discard 2").click()

    expect(card(page, "Jobs")).to_contain_text("2 of 2 resolved")
    assert ids(sidecar) == [letter_id(1), letter_id(0)]


def test_a_job_is_stopped_from_the_page_of_its_group(page, app, with_letters):
    sidecar = with_letters([{"error": "no stock"}] * 3 + [{"error": "no stock left"}])
    page.goto(f"{sidecar.url}/console#/dead-letters")
    link_to(page, "no stock").click()
    button(page, "Replay these 3…").click()
    expect(figure(page.get_by_role("dialog"), "Error")).to_have_text("no stock")
    page.get_by_label("At most, per second").fill("0.001")
    page.keyboard.press("Enter")
    expect(card(page, "Jobs")).to_contain_text("1 of 3 resolved")

    button(page, "Stop").click()

    expect(card(page, "Jobs")).to_contain_text("cancelled")
    expect(button(page, "Stop")).to_have_count(0)
    assert (len(app.calls), len(ids(sidecar))) == (1, 3)


def test_a_held_up_topic_is_abandoned(page, sidecar):
    misspelt = unique("misspelt")
    for number in range(3):
        sidecar.publish(misspelt, str(number)).expect(202)
    page.goto(f"{sidecar.url}/console")
    expect(page.get_by_text(f"Kafka does not take {misspelt}.")).to_be_visible()

    button(page, "Abandon…").click()
    expect(page.get_by_role("dialog")).to_contain_text("now 3 messages")
    button(page, "Abandon").click()

    expect(page.get_by_role("status")).to_have_text("Moving 3 messages to the dead letters.")
    assert {letter["topic"] for letter in sidecar.wait_for_dead_letters(3)} == {misspelt}
    expect(button(page, "Abandon…")).to_have_count(0)


def test_only_the_letters_agreed_to_are_resolved(page, kafka, app_name, with_letters):
    sidecar = with_letters([{}, {}, {}, {}])
    for number, clicks in [(0, ["Replay"]), (1, ["Discard…", "Discard"])]:
        page.goto(f"{sidecar.url}/console#/dead-letters/{letter_id(number)}")
        for name in clicks:
            button(page, name).click()
        expect(page.get_by_text("This dead letter is gone")).to_be_visible()

    link_to(page.locator("main"), "Dead letters").click()
    button(page, "Discard all 2…").click()
    expect(page.get_by_role("dialog")).to_be_visible()
    kafka.produce(f"{app_name}.dead-letters", [letter_record(9, app_name)])
    button(page, "Discard 2").click()
    expect(card(page, "Jobs")).to_contain_text("2 of 2 resolved")
    assert ids(sidecar) == [letter_id(9)]


def test_a_stuck_transaction_is_shown_retried_and_resolved(page, app, make_sidecar):
    answers = {"/take": Reply(200, EXACT), "/pay": 409, "/put-back": 409}
    app.answer = lambda call: answers[urlsplit(call.path).path]
    sidecar = make_sidecar(transactions={"retry": {"delay": "1m", "max_delay": "1m"}})
    take, pay, put_back = (urljoin(app.url, path) for path in answers)
    steps = [{"name": "stock", "action": take, "compensate": put_back}, {"action": pay}]
    name, path = "<b>?%#+", "/v1/transactions/%3Cb%3E%3F%25%23%2B"
    sidecar.request("PUT", path, json={"type": "saga", "steps": steps}).expect(202)

    page.goto(f"{sidecar.url}/console")
    link_to(page, "See why").click()
    link_to(page, name).click()
    undo = card(page, "Timeline").get_by_role("row").filter(has_text="stock compensate")
    expect(undo).to_contain_text("stuck")
    assert re.sub(r"\s", "", card(page, "Result of stock").locator("pre").inner_text()) == EXACT

    button(page, "Retry now").click()
    expect(undo.get_by_role("cell", name="2", exact=True)).to_be_visible()
    button(page, "Resolve…").click()
    page.get_by_label("Note").fill("put back by hand")
    page.keyboard.press("Enter")
    expect(figure(page, "State")).to_have_text("rolled back")
    assert sidecar.get(path).json()["note"] == "put back by hand"


@pytest.mark.parametrize(
    ("choice", "state", "then"),
    [("It took effect", "committed", "action 02"), ("not happen", "rolled back", "compensate 01")],
)
def test_an_undecided_transaction_goes_the_way_chosen(page, app, make_sidecar, choice, state, then):
    app.answer = answering({"action 01": 500})
    sidecar = make_sidecar(transactions=PATIENT)
    begin(sidecar, "t", saga(app)).expect(202)
    page.goto(f"{sidecar.url}/console#/transactions/t")

    button(page, "Resolve…").click()
    button(page, "Resolve").click()
    expect(page.get_by_role("dialog")).to_be_visible()  # Nothing is chosen for a person.
    page.get_by_label(choice).check()
    button(page, "Resolve").click()

    expect(figure(page, "State")).to_have_text(state)
    expect(figure(page, "Decision")).to_contain_text("by person")
    assert deeds(app) == ["action 01", then]


def test_an_outbox_at_work_is_shown(page, topic, make_sidecar):
    with contextlib.closing(SERVERS["postgresql"]()) as server:
        outbox = Outbox(server.start())
        sidecar = make_sidecar(outbox=outbox.settings())
        page.goto(f"{sidecar.url}/console")
        shown = card(page, "Outbox relaying")
        expect(figure(shown, "Relayed")).to_have_text("0")

        outbox.insert([(topic, "k", b"order")] * 3 + [("no such", "k", b"order")])

        expect(figure(shown, "Relayed")).to_have_text("3")
        expect(shown.locator("path.area.good")).to_be_visible()
        link_to(figure(shown, "Dead-lettered"), "1").click()
        expect(card(page, "By error")).to_contain_text("outbox row 4")
        sidecar.stop()


def test_a_mirror_at_work_is_shown(page, east, west, shared_topic, make_site_sidecar):
    sidecar = make_site_sidecar(east, mirror(shared_topic, west.kafka.address, far_site="west"))
    page.goto(f"{sidecar.url}/console")
    shown = card(page, "east → west")
    expect(figure(shown, "Copied")).to_have_text("0")

    east.kafka.produce(shared_topic, ["order"] * 3)

    expect(figure(shown, "Copied")).to_have_text("3")
    expect(shown.get_by_role("heading")).to_contain_text("copying")
    expect(shown.locator("path.area.good")).to_be_visible()
    button(shown, "Pause").click()
    expect(shown.get_by_role("heading")).to_contain_text("paused")


def test_an_outbox_and_a_mirror_that_cannot_connect_are_shown(page, topic, link, make_sidecar):
    link.cut()
    sidecar = make_sidecar(
        site="east",
        subscriptions=[mirror(topic, link.address, name="to-west")],
        outbox={"url": f"postgresql://app@{link.address}/shop"},
    )
    page.goto(f"{sidecar.url}/console")

    expect(page.get_by_text("The outbox table cannot be relayed.")).to_be_visible()
    expect(page.get_by_text("The mirror to-west is held up.")).to_be_visible()
    expect(figure(card(page, "Outbox"), "Relayed")).to_have_text("0")
    expect(figure(card(page, "east →"), "Copied")).to_have_text("0")
    expect(card(page, "east →").locator("figcaption")).to_contain_text("Copied 0/s")
