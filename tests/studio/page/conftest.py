"""A real server with a toy model, and its page in Chromium."""

from contextlib import ExitStack

import numpy as np
import pytest
from PIL import Image

from msnet.studio.server import running
from tests.toys import toy_config, toy_model


class Studio:
    """Each image is 128 x 96: blue, with two red squares that do not touch."""

    def __init__(self, folder, page):
        self.data = folder / "data"
        self.project = folder / "project"
        self.page = page
        self.server = ExitStack()
        self.squares = np.zeros((96, 128), bool)
        self.squares[24:64, 8:48] = True
        self.squares[24:64, 80:120] = True
        self.data.mkdir()

    def add_images(self, *names):
        for seed, name in enumerate(names):
            colours = np.where(self.squares[..., None], (220, 50, 50), (50, 60, 220))
            noisy = colours + np.random.default_rng(seed).normal(0, 6, colours.shape)
            Image.fromarray(noisy.clip(0, 255).astype(np.uint8)).save(self.data / name)

    def serve(self, **options):
        self.address = self.server.enter_context(running(self.data, self.project, **options))

    def open(self, **options):
        self.serve(**options)
        self.page.open(self.address)

    def value(self, name):
        classes = self.page.ask("state.classes")
        return next(entry["value"] for entry in classes if entry["name"] == name)

    def on_disk(self, folder="masks", name="a"):
        paths = list((self.project / folder).glob(f"{name}.*"))
        if not paths:
            return np.full(self.squares.shape, 255, np.uint8)
        with Image.open(paths[0]) as mask:
            return np.array(mask)

    def shown(self, layer, point):
        """The red, green, blue and alpha that a layer shows over a point of the image."""
        self.page.ask("new Promise(requestAnimationFrame)")
        x = f"viewport.left + {point[0]} * viewport.scale"
        y = f"viewport.top + {point[1]} * viewport.scale"
        context = f"document.getElementById('{layer}-layer').getContext('2d')"
        return self.page.ask(f"[...{context}.getImageData({x}, {y}, 1, 1).data]")

    def wait_for_text(self, selector, text):
        self.page.wait(f"document.querySelector('{selector}')?.innerText.includes('{text}')")

    def paint_both_classes(self):
        self.page.keys("1")
        self.page.stroke([(14, 30), (42, 58)])
        self.page.keys("2")
        self.page.stroke([(10, 80), (64, 80), (64, 20)])
        self.page.wait("state.model.can_predict")
        self.page.wait_for_prediction()


@pytest.fixture
def empty_studio(browser, tmp_path, monkeypatch):
    """With no images yet, and not started."""
    from benchmarks.browser import StudioPage

    monkeypatch.setattr("msnet.training.live.encoder.create_model", lambda *_, **__: toy_model(toy_config()))
    studio = Studio(tmp_path, StudioPage(browser))
    with studio.server:
        yield studio
        log = browser.get_log("browser")
        browser.get("about:blank")
        browser.get_log("browser")
    assert [entry for entry in log if entry["level"] == "SEVERE" and entry["source"] != "network"] == []


@pytest.fixture
def studio(empty_studio):
    """Open at a.png, with the classes "square" and "ground"."""
    empty_studio.add_images("a.png", "b.png", "c.png")
    empty_studio.open()
    empty_studio.page.name_classes("square", "ground")
    return empty_studio
