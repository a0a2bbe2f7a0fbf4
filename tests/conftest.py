from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared_data():
    """Real data sets that lie beside the checkout. They are not part of the project."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("no ../shared/data")
    return folder


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    pytest.importorskip("selenium")
    from benchmarks.browser import has_chromium, start_chromium

    if not has_chromium():
        pytest.skip("no Chromium")
    with start_chromium(tmp_path_factory.mktemp("profile")) as session:
        yield session
