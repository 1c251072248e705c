"""TLS, logins and ACLs, against one broker that denies whatever is not allowed.

It is strict about commit metadata too, which spares the suite another broker.
"""

import json
import re
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
from confluent_kafka import admin

from consuming import subscription
from harness import SANITIZED, Broker, Commit, Kafka, Record, outrider, unique, wait_until

pytestmark = pytest.mark.xdist_group("security")

PASSWORD = "correct-horse-battery"
WRONG_PASSWORD = "wrong-staple-guess"
KEY_PASSWORD = "key-in-the-drawer"

# "root" may do anything. Each test of ACLs takes one of the others, who start with none.
LIMITED_USERS = [f"user{number}" for number in range(20)]


def make_certificate(directory, name, *key_options):
    key, certificate = directory / f"{name}.key", directory / f"{name}.pem"
    command = "openssl req -x509 -days 2 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1"
    names = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1,DNS:localhost"]
    files = ["-keyout", key, "-out", certificate]
    subprocess.run(
        [*command.split(), *names, *files, *key_options], check=True, capture_output=True
    )
    return key.read_text() + certificate.read_text()


@dataclass
class Secured:
    broker: Broker
    files: Path
    kafka: Kafka
    unused_users: list[str]

    def tls(self, listener="TLS"):
        return {
            "bootstrap.servers": self.broker.address_of(listener),
            "security.protocol": "ssl",
            "ssl.ca.location": str(self.files / "broker.pem"),
        }

    def mutual_tls(self):
        return self.tls("MUTUAL") | {
            "ssl.certificate.location": str(self.files / "client.pem"),
            "ssl.key.location": str(self.files / "client.key"),
            "ssl.key.password": KEY_PASSWORD,
        }

    def login(self, user="root", password=PASSWORD, mechanism="PLAIN"):
        return self.tls("LOGIN") | {
            "security.protocol": "sasl_ssl",
            "sasl.mechanism": mechanism,
            "sasl.username": user,
            "sasl.password": password,
        }


@dataclass
class User:
    secured: Secured
    name: str

    @property
    def login(self):
        return self.secured.login(self.name)

    def allow(self, *acls):
        """Each is (operation, "topic" or "group", name). Returns once the broker applies them."""
        client = self.secured.kafka.admin
        for operation, kind, name in acls:
            binding = (
                kind.upper(),
                name,
                admin.ResourcePatternType.LITERAL,
                f"User:{self.name}",
                "*",
                re.sub(r"(?<=.)(?=[A-Z])", "_", operation).upper(),
                admin.AclPermissionType.ALLOW,
            )
            for creation in client.create_acls([admin.AclBinding(*binding)]).values():
                creation.result()
            wanted = admin.AclBindingFilter(*binding)
            wait_until(lambda wanted=wanted: client.describe_acls(wanted).result(), "the ACL")


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    files = tmp_path_factory.mktemp("certificates")
    (files / "keystore.pem").write_text(make_certificate(files, "broker", "-nodes"))
    make_certificate(files, "client", "-passout", f"pass:{KEY_PASSWORD}")
    modules = "org.apache.kafka.common.security"
    users = " ".join(f'user_{user}="{PASSWORD}"' for user in ["root", *LIMITED_USERS])
    properties = {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:root;User:CN=client",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": files / "keystore.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": files / "client.pem",
        "listener.name.mutual.ssl.client.auth": "required",
        "offset.metadata.max.bytes": 2,
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,OAUTHBEARER",
        "listener.name.login.plain.sasl.jaas.config": (
            f"{modules}.plain.PlainLoginModule required {users};"
        ),
        "listener.name.login.oauthbearer.sasl.jaas.config": (
            f"{modules}.oauthbearer.OAuthBearerLoginModule required"
            ' unsecuredLoginStringClaim_sub="root";'
        ),
        "listener.name.login.scram-sha-256.sasl.jaas.config": (
            f"{modules}.scram.ScramLoginModule required;"
        ),
    }
    with Broker(
        tmp_path_factory.mktemp("secured-broker"),
        properties,
        listeners={"TLS": "SSL", "MUTUAL": "SSL", "LOGIN": "SASL_SSL"},
        format_options=["--add-scram", f"SCRAM-SHA-256=[name=root,password={PASSWORD}]"],
    ) as broker:
        clients = Kafka(broker.address)
        clients.wait_until_ready()
        yield Secured(broker, files, clients, list(LIMITED_USERS))


@pytest.fixture
def kafka(secured):
    return secured.kafka


@pytest.fixture
def user(secured):
    return User(secured, secured.unused_users.pop())


def dead_letter_acls(app_name):
    operations = ["Read", "Write", "DescribeConfigs", "Create"]
    return [(operation, "topic", f"{app_name}.dead-letters") for operation in operations]


def check(sidecar, *options):
    result = outrider("check", "--config", sidecar.config_path, *options)
    return result.returncode, result.stdout + result.stderr


def library_version():
    linked = re.search(r"librdkafka (\d+)\.(\d+)\.(\d+)", outrider("--version").stdout)
    return tuple(map(int, linked.groups()))


def wait_for_status(sidecar, pattern):
    def mentions():
        return re.search(pattern, json.dumps(sidecar.status()).replace('\\"', '"'))

    wait_until(mentions, f"{pattern!r} in the status")


def assert_carries_a_message(sidecar, topic, app):
    assert check(sidecar)[0] == 0
    sidecar.publish(topic, "sealed").expect(202)
    assert app.wait_for_acks(1)[0].body == b"sealed"
    assert sidecar.dead_letters() == []


@pytest.mark.parametrize("way", ["tls", "mutual_tls", "login"])
def test_messages_travel_over_a_secured_connection(secured, topic, app, make_sidecar, way):
    sidecar = make_sidecar(kafka=getattr(secured, way)(), subscriptions=subscription(topic, app))
    assert_carries_a_message(sidecar, topic, app)


def test_a_token_that_has_run_out_is_renewed(secured, topic, make_sidecar):
    if library_version() < (2, 14):
        pytest.skip("older releases of librdkafka crash when they renew an unsecured token")
    token = {
        "security.protocol": "sasl_ssl",
        "sasl.mechanism": "OAUTHBEARER",
        "enable.sasl.oauthbearer.unsecure.jwt": True,
        "sasl.oauthbearer.config": "principal=root lifeSeconds=2",
    }
    secured.broker.freeze()
    try:
        sidecar = make_sidecar(kafka=secured.tls("LOGIN") | token)
        runs_out = time.time() + 2
        sidecar.publish(topic, "sealed").expect(202)
        wait_until(lambda: time.time() > runs_out, "the first token to run out")
    finally:
        secured.broker.resume()
    assert secured.kafka.read(topic, at_least=1)[0].value == b"sealed"


def test_scram_works_or_says_that_the_library_is_too_old(secured, topic, app, make_sidecar):
    login = secured.login(mechanism="SCRAM-SHA-256")
    sidecar = make_sidecar(kafka=login, subscriptions=subscription(topic, app))
    if library_version() >= (2, 6, 1):
        assert_carries_a_message(sidecar, topic, app)
    else:
        status, said = check(sidecar)
        assert status == 1
        assert "too old, since SCRAM with Kafka 4 needs 2.6.1" in said
        sidecar.wait_for_log("too old")


@pytest.mark.parametrize(
    ("way", "changes", "remedy"),
    [
        ("login", {"sasl.password": WRONG_PASSWORD}, "the user name or password is wrong"),
        ("login", {"sasl.mechanism": "SCRAM-SHA-512"}, "does not offer the login mechanism"),
        ("tls", {"ssl.ca.location": None}, "set ssl.ca.location"),
        (
            "mutual_tls",
            dict.fromkeys(["ssl.certificate.location", "ssl.key.location", "ssl.key.password"]),
            "client certificate",
        ),
        ("tls", {"security.protocol": None, "ssl.ca.location": None}, "security.protocol"),
    ],
    ids=["password", "mechanism", "authority", "client-certificate", "plaintext"],
)
def test_a_refused_connection_names_its_remedy(secured, make_sidecar, way, changes, remedy):
    sidecar = make_sidecar(kafka=getattr(secured, way)() | changes)
    status, said = check(sidecar, "--timeout", "3s")
    assert status == 1
    assert remedy in said
    sidecar.wait_for_log(remedy)


def test_messages_accepted_under_a_wrong_password_arrive_once_it_is_corrected(
    secured, kafka, topic, make_sidecar
):
    sidecar = make_sidecar(kafka=secured.login(password=WRONG_PASSWORD))
    sidecar.publish(topic, "kept").expect(202)
    wait_for_status(sidecar, "password is wrong")
    sidecar.kill()
    sidecar.configure(kafka=secured.login())
    sidecar.start()
    assert [record.value for record in kafka.read(topic, 1)] == [b"kept"]


@pytest.mark.parametrize("password", [PASSWORD, WRONG_PASSWORD], ids=["right", "wrong"])
def test_secrets_are_shown_nowhere(secured, topic, app, make_sidecar, password):
    sidecar = make_sidecar(
        kafka=secured.mutual_tls() | secured.login(password=password) | {"debug": "all"},
        log={"level": "debug"},
        subscriptions=subscription(topic, app),
    )
    answer = sidecar.publish(topic, "x", confirm="kafka", wait="1s")
    if password == PASSWORD:
        app.wait_for_acks(1)
    else:
        wait_for_status(sidecar, "password is wrong")
    shown = [answer.text, sidecar.ops.get("/metrics").text, check(sidecar)[1]]
    shown += [
        sidecar.get(f"/v1/{path}").text for path in ["status", "subscriptions", "dead-letters"]
    ]
    sidecar.kill()
    assert "librdkafka" in sidecar.log
    for text in [*shown, sidecar.log]:
        assert password not in text
        assert KEY_PASSWORD not in text


def test_the_printed_requirements_are_enough(kafka, user, topic, app, make_sidecar):
    app.answer = lambda call: 200 if call.header("Outrider-Replay") or call.body == b"good" else 500
    settings = subscription(topic, app, retry={"attempts": 1}, start="latest")
    sidecar = make_sidecar(kafka=user.login, subscriptions=settings, start=False)
    assert check(sidecar)[0] == 1
    _, printed = check(sidecar, "--requirements", "--topic", topic)
    user.allow(*re.findall(r"^ +(\w+) +on (topic|group) (\S+)$", printed, re.M))
    assert check(sidecar, "--topic", topic)[0] == 0

    sidecar.start()
    group = f"{sidecar.app}.s"
    wait_until(lambda: kafka.committed(group, topic), "the start to be committed")
    good = sidecar.publish(topic, "good", confirm="kafka").expect(200)["id"]
    sidecar.publish(topic, "bad").expect(202)
    (letter,) = sidecar.wait_for_dead_letters(1)
    sidecar.post(f"/v1/dead-letters/{letter['id']}/replay").expect(202)
    wait_until(lambda: sidecar.dead_letters() == [], "the replay")
    wait_until(lambda: kafka.lag(group, topic) == 0, "the commit")
    assert sidecar.message(good, group=group)["consumer"]["state"] == "done"
    assert kafka.topic_config(f"{sidecar.app}.dead-letters")["cleanup.policy"] == "compact"
    assert "denied" not in sidecar.log


@pytest.mark.parametrize("visible", [False, True], ids=["hidden", "visible"])
def test_a_topic_denied_to_a_publisher_is_waited_out_while_another_flows(
    kafka, user, app_name, make_sidecar, visible
):
    denied, allowed = kafka.create_topic(), kafka.create_topic()
    user.allow(("Write", "topic", allowed), *dead_letter_acls(app_name))
    if visible:
        user.allow(("Describe", "topic", denied))
    sidecar = make_sidecar(kafka=user.login)
    values = [str(number).encode() for number in range(30)]
    for value in values:
        sidecar.publish(denied, value, key="k").expect(202)
        sidecar.publish(allowed, value, key="k").expect(202)

    def arrived(topic):
        return list(dict.fromkeys(record.value for record in kafka.read(topic)))

    wait_until(lambda: len(arrived(allowed)) == len(values), "the allowed topic")
    wait_for_status(sidecar, f'topic "{denied}".*User:{user.name} Write')
    sidecar.wait_for_log(f"{denied}.*Write")
    assert kafka.count(denied) == 0

    user.allow(("Write", "topic", denied))
    sidecar.wait_until_drained()
    assert arrived(denied) == arrived(allowed) == values
    assert sidecar.dead_letters() == []


@pytest.mark.long
def test_many_denied_topics_take_turns_at_a_bounded_memory(kafka, user, app_name, make_sidecar):
    *denied, abandoned = [kafka.create_topic() for _ in range(80)]
    user.allow(("Describe", "topic", "*"), *dead_letter_acls(app_name))
    sidecar = make_sidecar(kafka=user.login)
    values = [b"first" * 190_000, b"second", b"third"]
    for topic in [*denied, abandoned]:
        for value in values:
            sidecar.publish(topic, value, key="k").expect(202)
    wait_until(lambda: json.dumps(sidecar.status()).count(" Write") >= 80, "all to be denied")
    assert sidecar.metric("outrider_kafka_producer_rebuilds_total") < 10

    user.allow(("Write", "topic", denied[30]))
    kafka.read(denied[30], at_least=3)
    assert SANITIZED or sidecar.peak_rss_mib() < 96  # Their messages alone would take 72.

    sidecar.post(f"/v1/topics/{abandoned}/abandon").expect(202)
    sidecar.wait_for_dead_letters(3)
    user.allow(("Write", "topic", "*"))
    sidecar.wait_until_drained()
    for topic in denied[::10]:
        assert [record.value for record in kafka.read(topic)] == values
    assert (kafka.count(abandoned), len(sidecar.dead_letters())) == (0, 3)


@pytest.mark.parametrize("visible", [False, True], ids=["hidden", "visible"])
def test_a_topic_denied_to_a_subscription_is_waited_out_while_another_flows(
    kafka, user, app_name, app, make_sidecar, visible
):
    denied, allowed = kafka.create_topic(), kafka.create_topic()
    user.allow(("Read", "topic", allowed), ("Read", "group", f"{app_name}.s"))
    if visible:
        user.allow(("Describe", "topic", denied))
    kafka.produce(denied, ["late"])
    kafka.produce(allowed, ["early"])
    both = subscription(denied, app, topics=[denied, allowed])
    sidecar = make_sidecar(kafka=user.login, subscriptions=both)
    assert [call.body for call in app.wait_for_acks(1)] == [b"early"]
    wait_for_status(sidecar, f'topic "{denied}".*User:{user.name} Read')

    user.allow(("Read", "topic", denied))
    assert [call.body for call in app.wait_for_acks(2)] == [b"early", b"late"]
    wait_until(lambda: "denied" not in sidecar.get("/v1/subscriptions").text, "the error to end")


def test_a_denied_group_is_named_and_waited_out(kafka, user, topic, app_name, app, make_sidecar):
    group = unique("group")
    user.allow(("Read", "topic", topic), *dead_letter_acls(app_name))
    kafka.produce(topic, ["waiting"])
    sidecar = make_sidecar(kafka=user.login, subscriptions=subscription(topic, app, group=group))
    wait_for_status(sidecar, f'group "{group}".*User:{user.name} Read')
    status, said = check(sidecar)
    assert status == 1
    assert f'denied access to group "{group}"' in said

    user.allow(("Read", "group", group))
    assert app.wait_for_acks(1)[0].body == b"waiting"
    assert "denied" not in sidecar.get("/v1/subscriptions").text


def test_the_offset_holds_while_the_dead_letter_topic_is_denied(
    kafka, user, topic, app_name, app, make_sidecar
):
    group = f"{app_name}.s"
    app.answer = lambda call: 500 if call.body == b"bad" else 200
    user.allow(("Read", "topic", topic), ("Read", "group", group))
    kafka.produce(topic, [Record("good", "a"), Record("bad", "b"), Record("good", "c")])
    settings = subscription(topic, app, retry={"attempts": 1})
    sidecar = make_sidecar(kafka=user.login, subscriptions=settings)
    sidecar.wait_for_log(f'denied access to topic "{app_name}.dead-letters"')
    wait_until(lambda: kafka.lag(group, topic) <= 2, "a commit")
    assert f"{app_name}.dead-letters" in sidecar.get("/v1/dead-letters").problem(503)
    assert kafka.committed(group, topic)[0].offset == 1

    user.allow(*dead_letter_acls(app_name))
    wait_until(lambda: kafka.lag(group, topic) == 0, "the offset to move on")
    assert [letter["key"] for letter in sidecar.wait_for_dead_letters(1)] == ["b"]


def test_offsets_are_committed_where_the_broker_refuses_their_metadata(
    kafka, topic, app, make_sidecar
):
    app.answer = lambda call: 500 if call.body == b"bad" else 200
    kafka.produce(topic, [Record("good", "a"), Record("bad", "b"), Record("good", "c")])
    sidecar = make_sidecar(subscriptions=subscription(topic, app, retry={"delay": "5m"}))
    sidecar.wait_for_log("Set offset.metadata.max.bytes")
    wait_until(lambda: kafka.committed(f"{sidecar.app}.s", topic) == {0: Commit(1)}, "the commit")
