#!/usr/bin/env python3
"""A service that consumes orders through Outrider. It has no Kafka client and no retry code.

Outrider POSTs each message to /orders. A 2xx answer acks it; any other has it retried, and in
the end kept as a dead letter.

Usage: billing.py [PORT]
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

euro_rates = {"EUR": 1.0, "USD": 0.9}


class BillingError(Exception):
    pass


def charge(order: dict[str, Any], attempt: int) -> float:
    if order.get("bank") == "flaky" and attempt == 1:
        raise BillingError("the bank did not answer")
    if order["currency"] not in euro_rates:
        raise BillingError(f"no exchange rate for {order['currency']}")
    return float(order["total"]) * euro_rates[order["currency"]]


class Billing(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        """Takes an order from Outrider."""
        key, attempt = self.headers["Outrider-Key"], int(self.headers["Outrider-Attempt"])
        call = "replay" if self.headers["Outrider-Replay"] else f"attempt {attempt}"
        try:
            status, outcome = 200, f"charged {charge(self.read_json(), attempt):.2f} EUR"
        except BillingError as error:
            status, outcome = 500, str(error)
        print(f"{key}, {call}: {status} {outcome}", flush=True)
        self.answer(status, outcome)

    def do_PUT(self) -> None:
        """Takes new exchange rates from an operator."""
        euro_rates.update(self.read_json())
        self.answer(200, json.dumps(euro_rates))

    def read_json(self) -> Any:
        return json.loads(self.rfile.read(int(self.headers["Content-Length"])))

    def answer(self, status: int, text: str) -> None:
        body = text.encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_request(self, code: int | str = "", size: int | str = "") -> None:
        """Silent: each order prints its own line."""


if __name__ == "__main__":
    port = int(sys.argv[1]) if len(sys.argv) > 1 else 8080
    server = ThreadingHTTPServer(("127.0.0.1", port), Billing)
    print(f"listening on 127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
