"""Each language's publisher and consumer, where its runtime is present."""

import functools
import json
import os

import pytest
import yaml

from deployment import Program, attempt, not_under_sanitizers, run, tool
from harness import ROOT, Port, Reply, wait_until

pytestmark = not_under_sanitizers

EXAMPLES = ROOT / "examples"
RUNTIMES = {"curl": "sh", "python": "python3", "node": "node", "ruby": "ruby"}
PUSHED = {"node", "go"}


@pytest.fixture(
    scope="module", params=[*RUNTIMES, pytest.param("go", marks=pytest.mark.xdist_group("go"))]
)
def language(request):
    if request.param == "curl":
        tool("curl"), tool("jq")
    return request.param


@pytest.fixture(scope="module")
def command(language, tmp_path_factory):
    """The command that runs `publish` or `consume`."""

    @functools.cache
    def of(name):
        (source,) = (EXAMPLES / language).glob(f"{name}.*")
        if language != "go":
            return [tool(RUNTIMES[language]), source]
        # `go run` would leave its child behind. Unoptimised, the standard library compiles sooner.
        binary = tmp_path_factory.mktemp("go") / name
        env = {**os.environ, "CGO_ENABLED": "0"}
        run("go", "build", "-gcflags=all=-N -l -dwarf=false", "-o", binary, source, env=env)
        return [binary]

    return of


def publish(command, url):
    name, *arguments = command("publish")
    return attempt(str(name), *arguments, env={**os.environ, "OUTRIDER_URL": url})


def test_an_order_is_published_and_charged_and_a_bad_one_is_parked(
    language, command, tmp_path, make_sidecar
):
    port = Port()
    text = (EXAMPLES / ("billing.yaml" if language in PUSHED else "pull.yaml")).read_text()
    settings = yaml.safe_load(text.replace("127.0.0.1:8080", port.address))
    sidecar = make_sidecar(command=["dev"], **settings)
    env = {"OUTRIDER_URL": sidecar.url, "PORT": str(port.number)}

    with Program(tmp_path / "consumer", command("consume"), env) as consumer:
        published = publish(command, sidecar.url)
        assert published.returncode == 0, published.stderr
        sidecar.publish("orders", "{}", key="order-18").expect(202)

        (letter,) = sidecar.wait_for_dead_letters(1)
        wait_until(lambda: sidecar.metric("outrider_subscription_acked_total") == 1, "the ack")

    assert consumer.log == "charged order-17: 19.99\n"
    assert (letter["key"], letter["attempts"]) == ("order-18", 3)
    assert "the order has no total" in letter["error"]


def test_the_publisher_retries_under_one_idempotency_key(language, command, app):
    answers = iter([Reply(503, "{}"), Reply(202, '{"id": "the-id"}')])
    app.answer = lambda _: next(answers)

    result = publish(command, app.url)

    assert result.returncode == 0 and "the-id" in result.stdout, result.stderr
    first, second = (call.header("Idempotency-Key") for call in app.calls)
    assert first and first == second
    assert json.loads(app.calls[1].body) == {"total": 19.99}


def test_the_publisher_fails_at_once_on_a_refusal_and_shows_why(language, command, app):
    app.answer = lambda _: Reply(413, '{"detail": "too large"}')

    result = publish(command, app.url)

    assert result.returncode != 0 and "too large" in result.stdout + result.stderr
    assert len(app.calls) == 1
