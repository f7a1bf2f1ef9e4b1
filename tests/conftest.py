import os
from pathlib import Path

import pytest
from hypothesis import settings

pytest_plugins = ["loopback"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

REAL_DATA = Path(os.environ["PLMLAB_DATA"]).resolve() if os.environ.get("PLMLAB_DATA") else None


@pytest.fixture(autouse=True)
def isolated(monkeypatch):
    """No test sees the caller's data folder or options unless it asks."""
    monkeypatch.delenv("PLMLAB_DATA", raising=False)
    monkeypatch.delenv("PLMLAB_OPTIONS", raising=False)


@pytest.fixture
def real_data(monkeypatch):
    if REAL_DATA is None or not REAL_DATA.is_dir():
        pytest.skip("needs real data: set PLMLAB_DATA")
    monkeypatch.setenv("PLMLAB_DATA", str(REAL_DATA))
    return REAL_DATA


@pytest.fixture
def downloaded():
    """From a Hub name to its Model, or a skip."""
    from plmlab.errors import InputError
    from plmlab.models.source import Model

    def model_named(name, **settings):
        model = Model(name=name, **settings)
        try:
            model.fingerprint()
        except InputError as error:
            pytest.skip(f"needs a download: {error}")
        return model

    return model_named


@pytest.fixture
def minilm(downloaded):
    return downloaded("sentence-transformers/all-MiniLM-L6-v2")
