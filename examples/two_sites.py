#!/usr/bin/env python3
"""A reader that keeps the newest value of each key. Run one on each site: they come to agree.

Each site sees its own writes before the other's, so the order of arrival differs. What does not
differ is a message's timestamp and site, and the highest pair wins.

Usage: two_sites.py [SIDECAR_URL]
"""

import json
import sys
from base64 import b64decode
from typing import Any
from urllib.request import Request, urlopen

newest: dict[str | bytes, tuple[int, str]] = {}


def show_payload(message: dict[str, Any]) -> str:
    if "value" in message:
        return json.dumps(message["value"])
    if "text" in message:
        return repr(message["text"])
    return repr(b64decode(message["base64"])) if "base64" in message else "deleted"


def apply(message: dict[str, Any]) -> None:
    key = message["key"] if "key" in message else b64decode(message["key_base64"])
    version = (message["timestamp"], message["site"])
    # One site's writes arrive in order, so of two in the same millisecond the later one wins.
    if key in newest and version < newest[key]:
        return
    newest[key] = version  # Of a deleted key too, or an older write would bring it back.
    name = key if isinstance(key, str) else repr(key)
    print(f"{name} = {show_payload(message)}, from {message['site']}", flush=True)


def post(url: str, body: object = None) -> Any:
    data = json.dumps(body).encode() if body else b""
    with urlopen(Request(url, data, {"Content-Type": "application/json"})) as answer:
        return json.load(answer)


if __name__ == "__main__":
    sidecar = sys.argv[1] if len(sys.argv) > 1 else "http://127.0.0.1:7600"
    subscription = f"{sidecar}/v1/subscriptions/reader"
    while True:
        messages = post(f"{subscription}/pull?wait=20s")["messages"]
        for message in messages:
            apply(message)
        if messages:
            post(f"{subscription}/ack", {"receipts": [each["receipt"] for each in messages]})
