from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared_data():
    """Real data sets that lie beside the checkout. They are not part of the project."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("no ../shared/data")
    return folder
