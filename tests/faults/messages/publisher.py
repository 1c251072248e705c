"""A client that publishes a stream, and records how each request ended."""

import threading
import time
from datetime import datetime, timezone

from harness import Response

from ..world import World
from .history import Outcome, Stream

CATCH_UP = 3  # After an outage it goes this much faster, until it is back on schedule.
HEADER = "number"
WAIT = "?wait=500ms"


class Publisher:
    """Sends `rate` messages a second, singly or in batches of up to `largest_batch`."""

    def __init__(self, world: World, stream: Stream, rate: float, largest_batch: int = 0) -> None:
        self._world = world
        self._stream = stream
        self._rate = rate
        self._largest_batch = largest_batch
        self._client = stream.pod.client()
        self._random = world.random(stream.name)

    def run(self, enough: threading.Event) -> None:
        began = time.monotonic()
        acknowledged = 0
        while not enough.is_set() and not self._world.ended.is_set():
            count = self._random.randint(1, self._largest_batch or 1)
            earliest = time.monotonic() + count / self._rate / CATCH_UP
            numbers = self._stream.extend(count)
            outcome = self._publish(numbers)
            self._stream.outcomes[numbers.start : numbers.stop] = bytes([outcome]) * count
            if outcome is Outcome.ACKNOWLEDGED:
                acknowledged += count
            elif outcome is Outcome.UNKNOWN:
                self._stream.unknown_requests.append(numbers)
            else:
                earliest += 0.1
            enough.wait(max(earliest, began + acknowledged / self._rate) - time.monotonic())
        self._client.disconnect()

    def _publish(self, numbers: range) -> Outcome:
        """With an idempotency key it tries until it knows, and at times acts as if it did not."""
        random = self._random
        headers = {}
        if retries := random.random() < 0.5:
            headers["Idempotency-Key"] = f"{self._stream.name}-{numbers.start}"
        forgets_reply = retries and random.random() < 0.1
        query = WAIT
        if not self._stream.delayed and random.random() < 0.03:
            query += "&confirm=kafka"
        if self._stream.delayed:
            due_ms = int((time.time() + random.uniform(0.1, 3)) * 1000)
            self._stream.due_ms.update(dict.fromkeys(numbers, due_ms))
        path, body = self._request(numbers, headers)
        outcome = self._try(numbers, path + query, body, headers)
        if outcome is Outcome.ACKNOWLEDGED and forgets_reply:
            self._try(numbers, path + query, body, headers)
        while outcome is Outcome.UNKNOWN and retries and not self._world.ended.wait(0.1):
            self._world.report.count("requests", "retried")
            query = random.choice([query, WAIT])  # It may settle for the journal.
            if self._try(numbers, path + query, body, headers) is Outcome.ACKNOWLEDGED:
                return Outcome.ACKNOWLEDGED
        return outcome

    def _request(self, numbers: range, headers: dict[str, str]) -> tuple[str, str]:
        stream, first = self._stream, numbers.start
        due = None
        if stream.delayed:
            moment = datetime.fromtimestamp(stream.due_ms[first] / 1000, timezone.utc)
            due = moment.isoformat(timespec="milliseconds")
        if not self._largest_batch:
            fields = {
                "Outrider-Key": stream.key(first),
                "Outrider-Headers": f"{HEADER}={first}",
                "Outrider-Deliver-At": due,
            }
            headers.update({name: value for name, value in fields.items() if value})
            return f"/v1/topics/{stream.topic}/messages", stream.value(first)
        start = f'{{"topic":"{stream.topic}",' + (f'"deliver_at":"{due}",' if due else "")
        lines = [
            start
            + (f'"key":"{key}",' if (key := stream.key(number)) else "")
            + f'"text":"{stream.value(number)}","headers":{{"{HEADER}":"{number}"}}}}'
            for number in numbers
        ]
        if self._random.random() < 0.5:
            return "/v1/messages", "\n".join(lines)
        return "/v1/messages", f'{{"messages":[{",".join(lines)}]}}'

    def _try(self, numbers: range, path: str, body: str, headers: dict[str, str]) -> Outcome:
        report = self._world.report
        try:
            response = self._post_once_up(path, body, headers)
        except OSError as error:
            report.count("requests", "unanswered")
            # Without a journal to resend from, what a dead pod had on the wire can land late.
            if isinstance(error, TimeoutError) or not self._stream.pod.role.durable:
                self._stream.overtaken.update(numbers)
            return Outcome.UNKNOWN
        report.count("requests", f"answered ({response.status})")
        if response.status in (200, 202):
            self._stream.overtaken.difference_update(numbers)
            self._record_ids(numbers, response)
            return Outcome.ACKNOWLEDGED
        if response.status not in (500, 503, 504):
            report.violation("wrong answer", f"{self._stream.name} {numbers}: {response}")
        if response.status == 503 or response.status < 500:
            return Outcome.REFUSED
        if not self._stream.pod.role.durable:
            self._stream.overtaken.update(numbers)
        return Outcome.UNKNOWN

    def _post_once_up(self, path: str, body: str, headers: dict[str, str]) -> Response:
        while True:
            try:
                return self._client.post(path, body, headers)
            except ConnectionRefusedError:
                if self._world.ended.wait(0.02):
                    raise

    def _record_ids(self, numbers: range, response: Response) -> None:
        stream, answer = self._stream, response.json()
        for number, message_id in zip(numbers, answer.get("ids") or [answer["id"]], strict=True):
            if not stream.has_id(number, message_id):
                self._world.report.violation("another id", f"{stream.name}:{number} in an answer")
        if response.status == 200:
            for number, place in zip(numbers, answer.get("messages") or [answer], strict=True):
                stream.confirmed_at[number] = place["partition"], place["offset"]
