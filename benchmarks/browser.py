"""Starting ``bttadg session`` and a browser, for its benchmark and its tests."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Browser, Page, sync_playwright

#: It keeps all LSL streams on the loopback address.
LSL_CONFIG = Path(__file__).parents[1] / "examples" / "lsl_api.cfg"
# Long enough for a loaded machine.
TIMEOUT_SECONDS = 120


def find_chromium() -> str | None:
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)


@contextmanager
def launch_browser() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=find_chromium(), args=["--disable-gpu", "--disable-quic"]
        )


def open_page(browser: Browser) -> Page:
    """Open a blank page of the size of a laptop's window."""
    page = browser.new_page(viewport={"width": 1280, "height": 720})
    page.set_default_timeout(1000 * TIMEOUT_SECONDS)
    return page


@contextmanager
def start_session(
    *arguments: object, cwd: str | Path
) -> Iterator[tuple[subprocess.Popen[str], str]]:
    """Yield the command's process and its page's address, and kill it afterwards."""
    command = [sys.executable, "-m", "bttadg_sk", "session", "--no-browser", *arguments]
    with subprocess.Popen(
        list(map(str, command)),
        cwd=cwd,
        env=os.environ | {"LSLAPICFG": str(LSL_CONFIG)},
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            words = process.stdout.readline().split()
            if not words:
                raise RuntimeError(f"bttadg session ended with status {process.wait()}.")
            yield process, words[-1]
        finally:
            process.kill()


def start_cued_run(page: Page, settings: Mapping[str, float]) -> None:
    for name, value in settings.items():
        page.fill(f"[name={name}]", str(value))
    page.click("#start-cued")
