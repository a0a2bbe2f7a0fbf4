"""Drives the studio's page in Chromium, with real input events. For the benchmark and for the tests."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.remote.webelement import WebElement
from selenium.webdriver.support.wait import WebDriverWait

Point = tuple[float, float]

_PATIENCE_SECONDS = 120
_FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-sync",
    "--disable-component-update",
)


def has_chromium() -> bool:
    return bool(shutil.which("chromium") and shutil.which("chromedriver"))


def start_chromium(profile: Path) -> webdriver.Chrome:
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium") or ""
    for flag in (*_FLAGS, f"--user-data-dir={profile}"):
        options.add_argument(flag)
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.timeouts = {"script": 1000 * _PATIENCE_SECONDS}
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


class StudioPage:
    """The page in the browser's current tab. Points are (x, y) in the open image's pixels."""

    def __init__(self, browser: webdriver.Chrome) -> None:
        self.browser = browser

    def open(self, address: str, size: tuple[int, int] = (1366, 768)) -> None:
        self.resize(*size)
        self.browser.get(address)
        self.wait_for_image()

    def resize(self, width: int, height: int, density: float = 1) -> None:
        screen = {"width": width, "height": height, "deviceScaleFactor": density, "mobile": False}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)

    def ask(self, expression: str) -> Any:
        """Evaluate JavaScript, in which `surface`, `item`, `viewport` and `state` are the page's own."""
        return self.browser.execute_script(
            f"""return (async () => {{
                const load = (name) => import(new URL(`static/${{name}}.js`, location));
                const {{ item }} = await load("server/item");
                const {{ state }} = await load("server/state");
                const {{ viewport }} = await load("canvas/viewport");
                const surface = document.getElementById("surface");
                return {expression};
            }})()"""
        )

    def wait(self, expression: str) -> Any:
        waiting = WebDriverWait(self.browser, _PATIENCE_SECONDS, poll_frequency=0.03)
        return waiting.until(lambda _: self.ask(expression), f"never true: {expression}")

    def wait_for_image(self, other_than: str = "") -> str:
        """Give the key of the item on the screen."""
        return self.wait(
            f"item && item.key !== '{other_than}' && surface.dataset.item === item.key && item.key"
        )

    def wait_until_saved(self) -> None:
        self.wait("item.pendingEdits().length === 0 && surface.dataset.labels === `${item.revision}`")

    def wait_for_prediction(self) -> None:
        """Wait until the overlay includes every edit."""
        self.wait_until_saved()
        self.wait("!item.predicting && surface.dataset.prediction === `${item.revision}`")

    def find(self, selector: str) -> WebElement:
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def keys(self, *keys: str) -> None:
        self.browser.switch_to.active_element.send_keys(*keys)

    def name_classes(self, first: str, second: str, *others: str) -> None:
        """Fill in the welcome form, and add any further classes."""
        self.find("#first-class").send_keys(first)
        self.find("#second-class").clear()
        self.find("#second-class").send_keys(second, "\n")
        self.wait("state.classes.length === 2")
        for name in others:
            self.find("#new-class").send_keys(name, "\n")
            self.wait("document.getElementById('new-class').value === ''")

    def on_screen(self, points: Sequence[Point]) -> list[dict[str, float]]:
        left, top, scale = self.ask(
            "[surface.getBoundingClientRect().x + viewport.left,"
            " surface.getBoundingClientRect().y + viewport.top, viewport.scale]"
        )
        return [{"x": left + x * scale, "y": top + y * scale} for x, y in points]

    def mouse(self, kind: str, place: dict[str, float], **details: Any) -> None:
        self.browser.execute_cdp_cmd("Input.dispatchMouseEvent", {"type": kind, **place, **details})

    def stroke(self, points: Sequence[Point], pointer: str = "mouse", button: str = "left") -> None:
        """Press, drag and release a "mouse" or a "pen". A single point is a click."""
        places = self.on_screen(points)
        held = {"button": button, "pointerType": pointer}
        self.mouse("mousePressed", places[0], clickCount=1, **held)
        for place in places[1:]:
            self.mouse("mouseMoved", place, **held)
        self.mouse("mouseReleased", places[-1], clickCount=1, **held)

    def touch(self, *steps: Sequence[Point], radius: float = 8) -> None:
        """Each step says where the fingers are; a longer one adds fingers. All are lifted at the end."""
        placed = [self.on_screen(step) for step in steps]
        down = 0
        for places in placed:
            fingers = []
            for number, place in enumerate(places):
                fingers.append({"id": number, "radiusX": radius, "radiusY": radius, **place})
            kind = "touchStart" if len(fingers) > down else "touchMove"
            self.browser.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
            down = len(fingers)
        self.browser.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
