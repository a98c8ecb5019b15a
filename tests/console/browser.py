import shutil
from contextlib import contextmanager

import pytest


@contextmanager
def chromium():
    sync_api = pytest.importorskip("playwright.sync_api")
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("needs Chromium on the PATH")
    with sync_api.sync_playwright() as playwright:
        # Only loopback resolves, so that not even the browser's own services reach outside.
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=program, args=[offline])


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def downloaded(page, name):
    with page.expect_download() as started:
        button(page, name).first.click()
    return started.value.path().read_text("utf-8-sig")
