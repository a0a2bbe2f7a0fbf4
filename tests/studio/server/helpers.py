"""A plain HTTP client for a studio, and folders to open in one."""

import http.client
import json
import time
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

import numpy as np
from PIL import Image

HEIGHT, WIDTH = 48, 64
RED, BLUE = (220, 50, 50), (50, 60, 220)


def write_halves(folder, count=4):
    """Noisy pictures that are red on the left and blue on the right."""
    folder.mkdir(parents=True)
    rng = np.random.default_rng(0)
    for number in range(count):
        pixels = np.empty((HEIGHT, WIDTH, 3))
        pixels[:, : WIDTH // 2], pixels[:, WIDTH // 2 :] = RED, BLUE
        pixels += rng.normal(0, 8, pixels.shape)
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / f"{number}.png")
    return folder


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Client:
    def __init__(self, address):
        self.address = address
        parts = urlsplit(address)
        self.port, self.token = parts.port, parse_qs(parts.query)["token"][0]

    def send(self, path, body=None, headers=None):
        """A path that begins with a slash is sent as it is, and any other under the token."""
        if not path.startswith("/"):
            path = f"/{self.token}/{path}"
        method = "GET"
        if body is not None:
            method, headers = "POST", {"Content-Type": "application/json", **(headers or {})}
        if isinstance(body, dict):
            body = json.dumps(body).encode()
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=600)
        try:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read())
        finally:
            connection.close()

    def api(self, path, body=None):
        answer = self.send(f"api/{path}", body)
        assert answer.status == 200, answer.body
        return answer.json

    def until(self, condition):
        """The first state that meets `condition`, through the long poll."""
        state, end = self.api("state"), time.monotonic() + 600
        while not condition(state):
            assert time.monotonic() < end, state
            state = self.api(f"state?after={state['version']}")
        return state

    def loaded(self):
        return self.until(lambda state: state["model"]["status"] != "loading")

    def keys(self, query=""):
        return [item["key"] for item in self.api(f"items?{query}")["items"]]

    def add_class(self, name):
        return self.api("classes", {"name": name})["value"]

    def edit(self, key, **edit):
        revision = self.api(f"items/{key}")["revision"]
        return self.api(f"items/{key}/edits", {"revision": revision, "edit": edit})

    def stroke(self, key, value, x):
        return self.edit(key, kind="brush", value=value, radius=4, points=[[x, 6], [x, HEIGHT - 6]])

    def planes(self, key, kind):
        """The two planes of "labels" or "prediction", and the facts about them."""
        answer = self.send(f"api/items/{key}/{kind}")
        assert answer.status == 200, answer.body
        facts = json.loads(answer.headers["X-Meta"])
        first, second = np.frombuffer(answer.body, np.uint8).reshape(2, facts["height"], facts["width"])
        return first, second, facts

    def paint_halves(self, key):
        """Name two classes, paint a little of each, and give their values."""
        red, blue = self.add_class("red"), self.add_class("blue")
        self.stroke(key, red, 12)
        self.stroke(key, blue, WIDTH - 12)
        return red, blue

    def finish(self, kind):
        state = self.until(lambda state: state["jobs"][kind]["status"] not in ("running", "stopping"))
        return state["jobs"][kind]
