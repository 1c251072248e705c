"""Bank transfers by saga, TCC and transactional message. The total must never change."""

import contextlib
import json
import threading
import time
from collections import Counter, defaultdict
from dataclasses import asdict, dataclass
from functools import partial
from random import Random
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from harness import HANG, RESET, App, Client, Reply, unique
from harness.app import Call, Fault

from .nemesis import Kind, Strike
from .pod import Pod, Role
from .workload import Workload
from .world import ANY_TIME, World

ACCOUNTS = 10  # At each of the two banks.
OPENING_BALANCE = 1000
PODS = ("east", "west")
TELLERS_A_POD = 3
PAUSE_S = 0.04
WAYS = ("saga", "tcc", "tcc-by-branches", "message")
MOODS = ("hangs", "resets", "fails", "loses-answers")


@dataclass
class Transfer:
    gid: str
    way: str
    pod: str
    payer: int
    payee: int
    amount: int
    told: str | None = None  # The decision that an answer to the teller showed.


class Bank:
    """A participant with a barrier. A saga's and a TCC's debit take the money at once."""

    def __init__(self, random: Random) -> None:
        self.balances = [OPENING_BALANCE] * ACCOUNTS
        self.booked: Counter[str] = Counter()  # The net change that each transfer made.
        self.seen: dict[str, set[str]] = defaultdict(set)
        self.mood: str | None = None
        self.mood_lock = threading.Lock()
        self.misdeeds = 0
        self._random = random
        self._rows: dict[tuple[str, str], bool] = {}  # Whether that operation took effect.
        self._held_up: list[Call] = []
        self._lock = threading.RLock()
        self.app = App(self._answer)

    def debit_locally(self, transfer: Transfer) -> bool:
        """The SQL transaction of a transactional message."""
        with self._lock:
            return self._once(transfer.gid, "msg", transfer.payer, -transfer.amount)

    def let_late_calls_arrive(self) -> None:
        with self._lock:
            while self._held_up:
                self._serve(self._held_up.pop())

    def _answer(self, call: Call) -> int | Reply | Fault:
        with self._lock:
            self.app.calls.clear()
            if self.mood is None:
                if self._held_up and self._random.random() < 0.1:
                    self._serve(self._held_up.pop())
                return self._serve(call)
            self.misdeeds += 1
            if self.mood == "hangs":
                self._held_up.append(call)
                return HANG
            if self.mood == "loses-answers":
                self._serve(call)
            return 500 if self.mood == "fails" else RESET

    def _serve(self, call: Call) -> int | Reply:
        query = dict(parse_qsl(urlsplit(call.path).query))
        gid, op = query["gid"], query["op"]
        if op == "msg":
            outcome = "commit" if self._rows.setdefault((gid, op), False) else "rollback"
            return Reply(200, json.dumps({"outcome": outcome}))
        self.seen[gid].add(op)
        account, change = call.json()["account"], call.json()["change"]
        at_first = min(change, 0) if query["trans_type"] == "tcc" else change
        if op in ("action", "try"):
            refuses = call.json()["refuse"]
            return 200 if not refuses and self._once(gid, "first", account, at_first) else 409
        if op == "confirm":
            self._once(gid, op, account, change - at_first)
        elif self._rows.setdefault((gid, "first"), False):
            self._once(gid, op, account, -at_first, may_overdraw=True)
        return 200

    def _once(
        self, gid: str, op: str, account: int, change: int, may_overdraw: bool = False
    ) -> bool:
        if (gid, op) not in self._rows:
            self._rows[gid, op] = change >= 0 or may_overdraw or self.balances[account] >= -change
            if self._rows[gid, op]:
                self.balances[account] += change
                self.booked[gid] += change
        return self._rows[gid, op]


def _misbehave(mood: str, strike: Strike) -> None:
    bank = strike.random.choice(strike.world.workload(Transfers).banks)
    with bank.mood_lock:
        before, bank.mood = bank.misdeeds, mood
        try:
            strike.fires(lambda: bank.misdeeds > before)
            strike.lasts(0.2, 2)
        finally:
            bank.mood = None


class Transfers(Workload):
    """Each transfer leaves one bank for the other. A saga publishes its id as its last step, and
    the money of a message transfer is in its message."""

    faults = tuple(Kind(f"bank-{mood}", 3, partial(_misbehave, mood)) for mood in MOODS)

    def __init__(self, world: World) -> None:
        super().__init__(world)
        self._app = unique("bank")
        self.banks = [Bank(world.random(f"bank {n}")) for n in range(2)]
        self._topic = world.kafka.create_topic(f"{self._app}.transfers", config=ANY_TIME)
        retry = {"attempts": 4, "delay": "20ms", "max_delay": "300ms"}
        transactions = {"call_timeout": world.timeout(0.5), "retry": retry, "keep": "1d"}
        settings = {"app": self._app, "transactions": transactions}
        self._diskless = world.add_pod("kiosk", Role(durable=False), settings)
        # Only a pod with a subscription is also stopped gracefully.
        consuming = {**settings, "subscriptions": [{"name": "idle", "topics": [self._topic]}]}
        self._pods = {name: world.add_pod(name, Role(mortality=4), consuming) for name in PODS}
        self._transfers: list[Transfer] = []
        self._enough = threading.Event()
        self._tellers: list[threading.Thread] = []

    def start(self) -> None:
        for bank in self.banks:
            bank.app.start()
        for number, pod in enumerate([*self._pods.values()] * TELLERS_A_POD):
            self._tellers.append(self.world.spawn(partial(self._tell, pod, number)))
        self._tellers.append(self.world.spawn(self._try_without_a_disk))

    def progress(self) -> str:
        return f"{len(self._transfers):,} transfers"

    def finish(self) -> None:
        self._enough.set()
        for teller in self._tellers:
            teller.join(self.world.options.patience_s)
            assert not teller.is_alive(), "a request is not answered even after healing"

    def remaining(self) -> int:
        sidecars = [pod.sidecar for pod in self._pods.values()]
        lists = (s.get("/v1/transactions", state="open", limit=1000) for s in sidecars)
        still_open = sum(len(r.json()["transactions"]) if r.status == 200 else 1 for r in lists)
        return still_open + int(sum(s.metric("outrider_journal_messages") for s in sidecars))

    def check(self) -> None:
        report = self.world.report
        ids: dict[object, set[Any]] = defaultdict(set)
        for record in self.world.kafka.read(self._topic):
            ids[record.value].add(record.header("outrider-id"))
        for bank in self.banks:
            bank.let_late_calls_arrive()
        for transfer in self._transfers:
            self._check_transfer(transfer, len(ids[transfer.gid.encode()]))
        in_kafka = sum(
            t.amount * len(ids[t.gid.encode()]) for t in self._transfers if t.way == "message"
        )
        total = in_kafka + sum(sum(bank.balances) for bank in self.banks)
        if total != 2 * ACCOUNTS * OPENING_BALANCE:
            report.violation("the total changed", f"it is {total}")
        for pod in self._pods.values():
            if pod.sidecar.metric("outrider_transactions_open") != 0:
                report.violation("transactions miscounted", pod.name)
        if not report.figures("transfers")["committed"]:
            report.violation("no transfer committed", report.line("transfers"))

    def save_history(self) -> None:
        lines = (json.dumps(asdict(transfer)) + "\n" for transfer in self._transfers)
        (self.world.directory / "transfers.jsonl").write_text("".join(lines))

    def close(self) -> None:
        self._enough.set()
        for bank in self.banks:
            bank.app.close()
        if not self.world.cluster.nodes and not self.world.report.violations:
            self.world.kafka.delete_topics(self._topic, f"{self._app}.dead-letters")

    def _check_transfer(self, transfer: Transfer, messages: int) -> None:
        report = self.world.report
        response = self._pods[transfer.pod].sidecar.get(f"/v1/transactions/{transfer.gid}")
        state = response.json().get("state", "lost")
        report.count("transfers", state)
        if state not in ("committed", "rolled_back"):
            report.violation("a transaction did not end", f"{transfer}: {response}")
            return
        if transfer.told not in (None, response.json()["decision"]):
            report.violation("a decision changed", f"{transfer} is {state}")
        amount = transfer.amount if state == "committed" else 0
        expected = [-amount, 0 if transfer.way == "message" else amount]
        booked = sorted(bank.booked[transfer.gid] for bank in self.banks)
        publishes = state == "committed" and transfer.way in ("saga", "message")
        if booked != expected or messages != publishes:
            report.violation("not all or nothing", f"{transfer} {state}: {booked}, {messages} sent")
        if {"confirm", "cancel"} <= set().union(*(bank.seen[transfer.gid] for bank in self.banks)):
            report.violation("both confirmed and cancelled", str(transfer))

    def _try_without_a_disk(self) -> None:
        """It also publishes, so that faults have something to meet."""
        client = self._diskless.client()
        while not self._enough.wait(PAUSE_S):
            with contextlib.suppress(OSError):
                client.post(f"/v1/topics/{self._topic}/messages", "no money", wait="100ms")
                answer = client.request("PUT", "/v1/transactions/t", json={"type": "tcc"})
                assert answer.status in (422, 503), f"a pod without a disk answered {answer}"
        client.disconnect()

    def _tell(self, pod: Pod, number: int) -> None:
        random = self.world.random(f"teller {number}")
        client = pod.client()
        with contextlib.ExitStack() as stack:
            stack.callback(client.disconnect)
            while not self._enough.wait(PAUSE_S):
                accounts = random.randrange(ACCOUNTS), random.randrange(ACCOUNTS)
                way = random.choice(WAYS)
                # Messages only take money out, so they take little.
                amount = 1 if way == "message" else random.randint(1, 400)
                transfer = Transfer(unique("t"), way, pod.name, *accounts, amount)
                self._transfers.append(transfer)
                self._transfer(client, transfer, random)

    def _transfer(self, client: Client, transfer: Transfer, random: Random) -> None:
        ask = partial(self._ask, client, transfer)
        source, target = random.sample(self.banks, 2)
        event = {"topic": self._topic, "text": transfer.gid}
        calls = {
            "debit": _call(source, transfer.payer, -transfer.amount, refuse=False),
            "credit": _call(target, transfer.payee, transfer.amount, refuse=random.random() < 0.1),
        }
        goes_silent = random.random() < 0.2
        timeout = random.choice(["30ms", "1s", "3s"])
        if transfer.way == "saga":
            steps: list[Any] = [{"action": call, "compensate": call} for call in calls.values()]
            steps.append({"action": {"publish": event}})
            ask(
                "PUT",
                "",
                {"type": "saga", "steps": steps, "timeout": random.choice([None, timeout])},
            )
            if random.random() < 0.1:
                ask("POST", "/rollback")
        elif transfer.way == "message":
            definition = {"messages": [event], "check": source.app.url, "timeout": timeout}
            ask("PUT", "", {"type": "message", **definition})
            if random.random() < 0.9:
                verb = "/commit" if source.debit_locally(transfer) else "/rollback"
                if not goes_silent:
                    ask("POST", verb)
        else:
            branches = [{"name": n, "try": c, "confirm": c, "cancel": c} for n, c in calls.items()]
            if transfer.way == "tcc":
                ask("PUT", "", {"type": "tcc", "branches": branches, "timeout": timeout})
                return
            ask("PUT", "", {"type": "tcc", "timeout": timeout})
            for branch in branches:
                ask("POST", "/branches?wait=20ms", branch)
            if not goes_silent:
                ask("POST", "/commit")

    def _ask(
        self, client: Client, transfer: Transfer, method: str, suffix: str, body: object = None
    ) -> None:
        """Repeats the request until it has a definite answer."""
        while not self.world.ended.is_set():
            with contextlib.suppress(OSError):
                response = client.request(
                    method, f"/v1/transactions/{transfer.gid}{suffix}", json=body
                )
                if response.status < 300:
                    transfer.told = transfer.told or response.json()["decision"]
                    return
                if response.status == 409 and method == "POST":
                    return
                assert response.status in (500, 503), f"{transfer}: {response}"
            time.sleep(PAUSE_S)


def _call(bank: Bank, account: int, change: int, *, refuse: bool) -> dict[str, Any]:
    return {"url": bank.app.url, "body": {"account": account, "change": change, "refuse": refuse}}
