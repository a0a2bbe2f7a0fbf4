from contextlib import contextmanager

import pytest

from msnet.studio.server import running
from tests.studio.server.helpers import Client, write_halves
from tests.toys import toy_config, toy_model


@pytest.fixture(autouse=True)
def no_download(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "user-cache"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setattr("msnet.training.live.encoder.create_model", lambda *_, **__: toy_model(toy_config()))


@pytest.fixture
def data(tmp_path):
    return write_halves(tmp_path / "my photos")


@pytest.fixture
def project(tmp_path):
    return tmp_path / "Ann's $project"


@pytest.fixture
def start(data, project):
    @contextmanager
    def started(folder=data, **options):
        with running(folder, project, **options) as address:
            yield Client(address)

    return started


@pytest.fixture
def client(start):
    with start() as started:
        yield started
