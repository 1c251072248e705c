"""What the tests of transactions share."""

from urllib.parse import parse_qsl, urlsplit

from harness import wait_until

QUICK = {"retry": {"attempts": 3, "delay": "10ms", "max_delay": "50ms"}}
# Stuck at the first failure, and retried only when asked.
PATIENT = {"retry": {"attempts": 1, "delay": "1h", "max_delay": "1h"}}


def query(call):
    return dict(parse_qsl(urlsplit(call.path).query))


def deed(call):
    """Such as "action 01"."""
    return "{op} {branch_id}".format(**query(call))


def deeds(app):
    return [deed(call) for call in app.calls]


def answering(answers):
    """200 for every deed that `answers` does not have at that moment."""
    return lambda call: answers.get(deed(call), 200)


def saga(app, steps=2, **fields):
    step = {"action": app.url, "compensate": app.url}
    return {"type": "saga", "steps": [step] * steps, **fields}


def branch(app, name):
    return {"name": name, "try": app.url, "confirm": app.url, "cancel": app.url}


def tcc(app, branches=2, **fields):
    return {"type": "tcc", "branches": [branch(app, f"b{n}") for n in range(branches)], **fields}


def message(app, topic, *texts, **fields):
    messages = [{"topic": topic, "text": text} for text in texts]
    return {"type": "message", "messages": messages, "check": app.url, **fields}


def begin(sidecar, name, definition, **params):
    return sidecar.request("PUT", f"/v1/transactions/{name}", json=definition, params=params)


def move(sidecar, name, verb, json=None, **params):
    return sidecar.post(f"/v1/transactions/{name}/{verb}", json=json, **params)


def look(sidecar, name):
    return sidecar.get(f"/v1/transactions/{name}").expect(200)


def wait_for(sidecar, name, state):
    def reached():
        seen = look(sidecar, name)
        return seen if seen["state"] == state else None

    return wait_until(reached, f"{name} to be {state}")


def call_states(transaction):
    return [[call["state"] for call in step["calls"]] for step in transaction["steps"]]


def listed(sidecar, **params):
    """The summaries on all pages."""
    found = []
    while True:
        page = sidecar.get("/v1/transactions", **params).expect(200)
        found += page["transactions"]
        if page["next"] is None:
            return found
        params["cursor"] = page["next"]
