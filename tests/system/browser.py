"""Drives the console in the Chromium that is on PATH."""

import contextlib
import select
import shutil
import socket

from playwright.sync_api import expect, sync_playwright

from harness.ports import Server
from harness.support import PATIENCE_S

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
expect.set_options(timeout=1000 * PATIENCE_S)


@contextlib.contextmanager
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    assert path, "these tests need Chromium on PATH: scripts/test installs it"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@contextlib.contextmanager
def forwarded(address):
    """Yields another port that leads to `address`, as kubectl port-forward gives."""

    def serve(near):
        with socket.create_connection(address.split(":")) as far:
            other = {near: far, far: near}
            while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
                other[ready].sendall(data)

    server = Server(serve)
    server.start()
    try:
        yield server.port.number
    finally:
        server.stop()
        server.port.release()


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def link_to(within, name):
    return within.get_by_role("link", name=name, exact=True)


def card(page, title):
    return page.locator("section", has=page.get_by_role("heading", name=title))
