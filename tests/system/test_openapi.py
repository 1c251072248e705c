"""/openapi.json says what the routes are, what they take and what they answer."""

import re

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from schemathesis.specs.openapi import checks

from consuming import subscription
from harness import ROOT, Record, wait_until

ROUTE_ROW = re.compile(r'\{"(GET|PUT|POST|DELETE)", "(/[^"]*)", \w')
CONFORMS = [
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_headers_conformance,
    checks.response_schema_conformance,
]
EXAMPLES = 12


def operations(document):
    for path, item in document["paths"].items():
        for method in sorted(item.keys() - {"servers"}):
            yield method.upper(), path, item[method]


def closed(node, name=None):
    """The document leaves answers room to grow. Here a member that it omits is a fault."""
    if isinstance(node, list):
        return [closed(item) for item in node]
    if not isinstance(node, dict):
        return node
    copy = {
        key: closed(value, "member" if name == "properties" else key) for key, value in node.items()
    }
    if name in ("schema", "member", "items") and copy.keys() & {"$ref", "properties"}:
        copy["unevaluatedProperties"] = False
    return copy


class Tour:
    """Calls operations by their ids, and holds each answer against the document."""

    def __init__(self, sidecar):
        self.sidecar = sidecar
        document = sidecar.get("/openapi.json").expect(200)
        schema = schemathesis.openapi.from_dict(closed(document))
        self.operations = {
            operation["operationId"]: schema[path][method]
            for method, path, operation in operations(document)
        }
        self.unvisited = set(self.operations)

    def __call__(self, name, status=200, path=None, query=None, **request):
        operation = self.operations[name]
        case = operation.Case(path_parameters=path or {}, query=query or {}, **request)
        server = self.sidecar.ops if name == "getMetrics" else self.sidecar
        options = {"base_url": f"http://{server.address}", "allow_redirects": False}
        response = wait_until(
            lambda: (got := case.call(**options)).status_code != 503 and [got], "an answer"
        )[0]
        assert response.status_code == status, response.text
        case.validate_response(response, checks=CONFORMS)
        self.unvisited.discard(name)
        return response.json() if response.content.startswith(b"{") else None


def test_it_is_valid_and_has_each_route_with_its_parameters(sidecar):
    document = sidecar.get("/openapi.json").expect(200)
    schemathesis.openapi.from_dict(document).validate()
    sources = "".join(source.read_text() for source in ROOT.glob("sidecar/*/*.c"))
    assert {route[:2] for route in operations(document)} == set(ROUTE_ROW.findall(sources))

    shared = document["components"]["parameters"]
    for method, path, operation in operations(document):
        listed = operation.get("parameters", [])
        parameters = [shared[p["$ref"].split("/")[-1]] if "$ref" in p else p for p in listed]
        server = sidecar.ops if path == "/metrics" else sidecar
        refusal = server.request(method, re.sub(r"\{\w+\}", "x", path) + "?unknown=1").problem(400)
        taken = set(refusal.partition(f"{method} {path} takes ")[2].split(", ")) - {"none"}
        assert {p["name"] for p in parameters if p["in"] == "query"} == taken, path


def tour_publishing(call, topic):
    value = {"body": b"\xff", "media_type": "application/octet-stream"}
    batch = {"messages": [{"topic": topic, "tombstone": True, "key_base64": "/w=="}]}
    confirmed = call("publish", 200, {"topic": topic}, {"confirm": "kafka"}, **value)
    delayed = call("publish", 202, {"topic": topic}, headers={"Outrider-Delay": "1h"}, **value)
    call("publish", 504, {"topic": f"{topic}.no"}, {"confirm": "kafka", "wait": "1ms"}, **value)
    call("publishBatch", 202, body=batch)
    call("publishBatch", 200, query={"confirm": "kafka"}, body=batch)
    call("getMessage", 200, {"id": confirmed["id"]}, {"group": topic})
    call("getMessage", 200, {"id": delayed["id"]})
    call("getStatus")
    call("abandonTopic", 202, {"topic": f"{topic}.no"})


def tour_consuming(call, count):
    name, receipts = {"name": "s"}, []
    while len(receipts) < count:
        receipts += [message["receipt"] for message in call("pull", 200, name)["messages"]]
    call("listSubscriptions")
    for operation in ("getSubscription", "pauseSubscription", "resumeSubscription"):
        call(operation, 200, name)
    call("extend", 200, name, body={"receipts": receipts, "timeout": 60})
    call("nack", 200, name, body={"receipts": receipts, "reject": True, "error": "no"})
    call("ack", 200, name, body={"receipts": receipts})


def tour_dead_letters(call):
    letters = [{"id": letter["id"]} for letter in call("listDeadLetters")["dead_letters"]]
    call("summarizeDeadLetters")
    for letter in letters:
        call("getDeadLetter", 200, letter)
        call("getDeadLetterValue", 200, letter)
    call("discardDeadLetter", 204, letters[0])
    call("getDeadLetter", 404, letters[0])
    call("replayDeadLetter", 202, letters[1])
    call("discardDeadLetters", 200, body={"all": True, "dry_run": True})
    job = {"id": call("replayDeadLetters", 202, body={"source": "deliver", "rate": 0.01})["id"]}
    call("listJobs")
    call("getJob", 200, job)
    call("cancelJob", 200, job)


def tour_transactions(call, topic, url):
    message, tcc, wait = {"id": "m"}, {"id": "t"}, {"wait": "1m"}
    messages = [{"topic": topic, "text": "a"}]
    prepared = {"type": "message", "messages": messages, "check": url, "timeout": "1h"}
    call("beginTransaction", 202, message, body=prepared)
    call("commitTransaction", 200, message, wait)
    call("rollBackTransaction", 409, message)

    call("beginTransaction", 202, tcc, body={"type": "tcc", "timeout": "1h"})
    call("addBranch", 202, tcc, body={"name": "b", "try": url, "confirm": url, "cancel": url})
    call("rollBackTransaction", 202, tcc)
    wait_until(lambda: call("getTransaction", 200, tcc)["state"] == "stuck", "the cancel to fail")
    call("listTransactions")
    call("retryTransaction", 202, tcc)
    wait_until(lambda: call("getTransaction", 200, tcc)["state"] == "stuck", "the retry to fail")
    call("resolveTransaction", 200, tcc, wait, body={"note": "by hand"})


def test_every_operation_answers_as_described(kafka, topic, app, make_sidecar):
    app.answer = lambda call: 409 if "op=cancel" in call.path else 200
    sidecar = make_sidecar(subscriptions=subscription(topic, order="none"))
    kafka.produce(topic, ["1.10", Record("text", key="k", headers=[("a", None), ("b", b"\xff")])])
    call = Tour(sidecar)

    tour_publishing(call, topic)
    tour_consuming(call, 5)
    sidecar.wait_for_dead_letters(6)
    tour_dead_letters(call)
    tour_transactions(call, topic, app.url)
    call("getConsoleFile", 200, {"file": "main.js"})
    call("redirectToConsole", 308)
    for name in ("getConsole", "getOpenApi", "getMetrics", "getHealth", "getReadiness", "quiesce"):
        call(name)

    assert not call.unvisited
    sidecar.kill()


def test_the_status_of_an_outbox_and_a_mirror_is_described(topic, link, make_sidecar):
    link.cut()
    mirror = {"kafka": {"bootstrap.servers": link.address}}
    sidecar = make_sidecar(
        site="east",
        subscriptions=subscription(topic, mirror=mirror),
        outbox={"url": f"mysql://app@{link.address}/shop"},
    )
    status = Tour(sidecar)("getStatus")
    assert status["outbox"] and status["subscriptions"][0]["mirror"]


def check_generated_requests(sidecar, operation):
    valid, invalid = schemathesis.GenerationMode.POSITIVE, schemathesis.GenerationMode.NEGATIVE
    waits = any(parameter.name == "wait" for parameter in operation.query)
    modes = [valid, invalid] if operation.body or len(operation.query) > 1 else [valid]

    @seed(1)
    @settings(
        max_examples=EXAMPLES,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(st.one_of([operation.as_strategy(generation_mode=mode) for mode in modes]))
    def check(case):
        if waits:
            case.query = {**(case.query or {}), "wait": "1ms"}
        if "name" in (case.path_parameters or {}):
            case.path_parameters["name"] = "s"
        response = case.call(base_url=sidecar.url)
        assert response.status_code != 500, response.text
        case.validate_response(response, checks=CONFORMS)

    check()


@pytest.mark.long
def test_generated_requests_get_described_answers(app, make_sidecar):
    """On the in-memory broker, and allowed to call only this test's application."""
    sidecar = make_sidecar(
        command=["dev"],
        subscriptions=subscription("orders"),
        transactions={"allow": [app.url]},
    )
    document = sidecar.get("/openapi.json").expect(200)
    schema = schemathesis.openapi.from_dict(document)

    for method, path, operation in operations(document):
        takes_input = operation.keys() & {"parameters", "requestBody"}
        if takes_input and path.startswith("/v1/") and path != "/v1/quiesce":
            check_generated_requests(sidecar, schema[path][method])
    assert sidecar.ops.get("/readyz").status == 200
    sidecar.kill()
