"""Runs a test on a real PostgreSQL and a real MariaDB server. A plugin of the outbox's tests."""

import contextlib
import functools

import pytest

from harness.database import SERVERS, Outbox
from relaying import wait_for_state


@pytest.fixture(scope="session")
def _database_server():
    with contextlib.ExitStack() as stack:
        yield functools.cache(
            lambda name: stack.enter_context(contextlib.closing(SERVERS[name]())).start()
        )


@pytest.fixture(params=[pytest.param(n, marks=pytest.mark.xdist_group(n)) for n in SERVERS])
def server(request, _database_server):
    return _database_server(request.param)


@pytest.fixture
def outbox(server):
    return Outbox(server)


@pytest.fixture
def make_relay(outbox, make_sidecar):
    def make(expect="relaying", outbox_settings=None, **settings):
        sidecar = make_sidecar(outbox=outbox.settings(**outbox_settings or {}), **settings)
        wait_for_state(sidecar, expect)
        return sidecar

    return make
