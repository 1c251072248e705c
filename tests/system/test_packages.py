"""What `cmake --install` and the .deb put in place works away from the checkout."""

import configparser
import re
import shlex

import pytest
import yaml

from consuming import subscription
from deployment import Program, not_under_sanitizers, run
from harness import BINARY, ROOT, Client, outrider, wait_until

BUILD = BINARY.parent

pytestmark = [
    not_under_sanitizers,
    pytest.mark.skipif(not (BUILD / "CPackConfig.cmake").exists(), reason="it is not in a build"),
    pytest.mark.xdist_group("packages"),
]


def install(directory):
    run("cmake", "--install", BUILD, "--prefix", directory / "usr")


def unpack_deb(directory):
    for needed in ("dpkg-shlibdeps", "file"):
        run(needed, "--version")
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", directory / "out")
    (package,) = (directory / "out").glob("outrider_*.deb")
    assert "librdkafka1" in run("dpkg-deb", "--field", package, "Depends")
    run("dpkg-deb", "--raw-extract", package, directory / "root")
    assert (directory / "root/DEBIAN/postinst").stat().st_mode & 0o111
    (directory / "root/usr").rename(directory / "usr")


@pytest.mark.parametrize("put_in_place", [install, unpack_deb])
def test_the_installed_service_delivers_a_message(
    put_in_place, tmp_path, kafka, topic, app, app_name
):
    put_in_place(tmp_path)
    prefix = tmp_path / "usr"
    assert "Apache License" in (prefix / "share/doc/outrider/copyright").read_text()
    assert (prefix / "share/man/man1/outrider.1").exists()
    settings = yaml.safe_load((prefix / "share/outrider/outrider.yaml").read_text())
    settings |= {"app": app_name, "listen": "127.0.0.1:0", "ops_listen": "127.0.0.1:0"}
    settings["subscriptions"] = subscription(topic, app)

    unit = configparser.ConfigParser()
    unit.read(prefix / "lib/systemd/system/outrider.service")
    state = f"/var/lib/{unit['Service']['StateDirectory']}"
    assert settings["journal"]["path"].startswith(f"{state}/"), "the unit can write nowhere else"
    settings["journal"]["path"] = str(tmp_path / "journal")
    (tmp_path / "outrider.yaml").write_text(yaml.safe_dump(settings))
    name, *arguments = shlex.split(unit["Service"]["ExecStart"].replace("/etc/outrider", "."))

    command = [prefix / "bin" / name, *arguments]
    with Program(tmp_path, command, {"OUTRIDER_BROKERS": kafka.address}) as service:
        address = wait_until(lambda: re.search(r"listening on ([\d.:]+)", service.log))[1]
        Client(address).post(f"/v1/topics/{topic}/messages", "paid").expect(202)
        app.wait_for_acks(1)
        service.terminate()
        assert service.wait() == 0
    assert [call.body for call in app.calls] == [b"paid"]


def test_the_man_page_names_every_command():
    listing = re.search(r"^Commands:\n((?:  .*\n)+)", outrider("--help").stdout, re.M)[1]
    commands = re.findall(r"^  ([a-z-]+)", listing, re.M)
    page = (ROOT / "packaging/outrider.1").read_text().replace("\\-", "-")
    assert "run" in commands
    assert [name for name in commands if f".TP\n.B {name}\n" not in page] == []


def test_the_sidecar_of_the_compose_example_has_a_lasting_journal_and_a_token(tmp_path, link):
    compose = yaml.safe_load((ROOT / "examples/compose/compose.yaml").read_text())
    words = " ".join(compose["services"]["outrider"]["command"]).replace("$$", "$")
    words = words.replace("/etc/outrider", str(ROOT / "examples"))
    words = words.replace("0.0.0.0:7600", "127.0.0.1:0") + " --set=ops_listen=127.0.0.1:0"
    env = {"OUTRIDER_DEFAULT_EPHEMERAL": "true", "OUTRIDER_TOKEN": "t"}
    env["OUTRIDER_BROKERS"] = link.address

    link.cut()
    with Program(tmp_path, [BINARY, *words.split()], env) as sidecar:
        api = Client(wait_until(lambda: re.search(r"listening on ([\d.:]+)", sidecar.log))[1])
        api.post("/v1/topics/orders/messages", "paid").problem(401)
        api.post("/v1/topics/orders/messages", "paid", {"Authorization": "Bearer t"}).expect(202)
