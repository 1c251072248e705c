"""Pulls orders, and acks or nacks each. ../billing.py takes them by push instead."""

import json
import os
from typing import Any
from urllib.request import Request, urlopen

OUTRIDER = os.environ.get("OUTRIDER_URL", "http://127.0.0.1:7600")


def call(action: str, **body: object) -> Any:
    url = f"{OUTRIDER}/v1/subscriptions/orders/{action}"
    request = Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    with urlopen(request, timeout=30) as response:
        return json.load(response)


def charge(key: str, order: Any) -> None:
    if "total" not in order:
        raise ValueError("the order has no total")
    print(f"charged {key}: {order['total']}", flush=True)


while True:
    for message in call("pull?max=10&wait=20s")["messages"]:
        try:
            charge(message["key"], message["value"])
        except Exception as error:
            call("nack", receipts=[message["receipt"]], error=str(error))
        else:
            call("ack", receipts=[message["receipt"]])
