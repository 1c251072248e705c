"""Publishes an order."""

import json
import os
import time
import uuid
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen

OUTRIDER = os.environ.get("OUTRIDER_URL", "http://127.0.0.1:7600")


def publish(topic: str, key: str, value: object) -> str:
    """Returns the message's id. The Idempotency-Key makes the retries safe."""
    headers = {
        "Content-Type": "application/json",
        "Outrider-Key": quote(key),
        "Idempotency-Key": str(uuid.uuid4()),
    }
    request = Request(f"{OUTRIDER}/v1/topics/{topic}/messages", json.dumps(value).encode(), headers)
    for pause in range(5):
        time.sleep(pause)
        try:
            with urlopen(request, timeout=15) as response:
                return str(json.load(response)["id"])
        except HTTPError as error:
            problem = error.read().decode()
            if error.code < 500:
                break
        except OSError as error:
            problem = str(error)
    raise RuntimeError(f"cannot publish: {problem}")


print("published", publish("orders", "order-17", {"total": 19.99}))
