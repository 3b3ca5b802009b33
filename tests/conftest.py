import io
import os
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
import scanpy as sc
from hypothesis import HealthCheck, settings

from scplug._core import sources

plt.switch_backend("agg")
settings.register_profile(
    "scplug", derandomize=True, deadline=None, max_examples=30, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("scplug")


@pytest.fixture(scope="session")
def data():
    """The folder of real data sets, which are not part of the project."""
    folder = Path(os.environ.get("SCPLUG_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the real data sets are absent; set SCPLUG_DATA to their folder")
    return folder


@pytest.fixture
def log():
    """Call it for everything logged so far, at scanpy's verbosity "info"."""
    verbosity, logfile, stream = sc.settings.verbosity, sc.settings.logfile, io.StringIO()
    sc.settings.logfile, sc.settings.verbosity = stream, "info"
    yield stream.getvalue
    sc.settings.logfile, sc.settings.verbosity = logfile, verbosity


@pytest.fixture
def small_blocks(monkeypatch):
    """Cut even tiny matrices into several blocks."""
    monkeypatch.setattr(sources, "MAX_BLOCK_ROWS", 37)
    monkeypatch.setattr(sources, "TALLY_ENTRIES", 500)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def client():
    """Two worker processes on loopback, which are also Dask's default scheduler."""
    from distributed import Client, LocalCluster

    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        yield client
