"""Sites for the tests of mirrors: the shared broker is east, and the spare one west."""

from dataclasses import dataclass

from harness import Kafka, wait_until


@dataclass(frozen=True)
class Site:
    name: str
    kafka: Kafka

    @classmethod
    def on(cls, name, broker):
        site = cls(name, Kafka(broker.address))
        site.kafka.wait_until_ready()
        return site

    def wait_until_mirrored(self, sidecar, topic):
        for subscription in sidecar.settings["subscriptions"]:
            group = f"{sidecar.app}.{subscription['name']}"
            wait_until(lambda group=group: self.kafka.lag(group, topic) == 0, f"{group}'s commit")


def mirror(topic, brokers, *, name="out", far_site=None, **settings):
    far = {"kafka": {"bootstrap.servers": brokers, "reconnect.backoff.max.ms": 200}}
    far |= {"site": far_site} if far_site else {}
    return {"name": name, "topics": [topic], "mirror": far, "handover_timeout": "200ms", **settings}


def mirror_status(sidecar):
    return sidecar.status()["subscriptions"][0]["mirror"]


def wait_for_mirror(sidecar, state):
    def status():
        return found if (found := mirror_status(sidecar))["state"] == state else None

    return wait_until(status, f"the mirror to be {state}")
