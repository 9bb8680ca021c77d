"""Debian's Chromium."""

import contextlib

from playwright.sync_api import sync_playwright

from tests.support.peers import program


@contextlib.contextmanager
def browser_page(**options):
    """Fails on a script error, a dialog, or a request that leaves the machine."""
    faults = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program("chromium"), args=["--disable-gpu", "--disable-quic"]
        )
        page = browser.new_page(**options)
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.route(
            lambda url: not url.startswith(("file:", "http://127.0.0.1")),
            lambda route: (faults.append(route.request.url), route.abort()),
        )
        yield page
        browser.close()
    assert not faults
