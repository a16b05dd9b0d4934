import gc
import logging
import os
import tempfile
from pathlib import Path

import matplotlib
import pytest
from hypothesis import settings
from made_once import made_once

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Set before any library reads them, and inherited by the processes that tests start.
_CACHES = tempfile.TemporaryDirectory(prefix="artemis-hf-tests-", ignore_cleanup_errors=True)
os.environ["ARTEMIS_HF_CACHE"] = f"{_CACHES.name}/artemis-hf"
os.environ["HF_HOME"] = f"{_CACHES.name}/huggingface"
os.environ["HF_DATASETS_CACHE"] = f"{_CACHES.name}/datasets"
os.environ["HF_HUB_OFFLINE"] = "1"
# No test reaches the internet, and each of Gradio's many HTTP clients would load every authority's certificate.
os.environ.pop("SSL_CERT_FILE", None)
os.environ["SSL_CERT_DIR"] = _CACHES.name
if "PYTEST_XDIST_WORKER" in os.environ:  # there is a worker for each core already
    os.environ["OMP_NUM_THREADS"] = "1"
    os.environ["OMP_WAIT_POLICY"] = "passive"  # where a test does use every core
    os.environ["TOKENIZERS_PARALLELISM"] = "false"

# glibc reads this when a worker starts. It keeps freed memory and takes it in large pages, which saves page faults.
os.environ.setdefault(
    "GLIBC_TUNABLES",
    "glibc.malloc.hugetlb=1:glibc.malloc.mmap_threshold=33554432:glibc.malloc.trim_threshold=268435456",
)
# The libraries are a million lasting objects, which the garbage collector would search again and again.
gc.set_threshold(50_000)


def pytest_collection_finish():
    gc.freeze()


def pytest_unconfigure():
    _CACHES.cleanup()


@pytest.fixture(scope="session", autouse=True)
def small_font():
    """Cutting matplotlib's usual font down for a PDF takes a third of a chart's time. Other processes still use it."""
    with matplotlib.rc_context({"font.family": "cmss10"}):
        yield


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory):
    """One for all the workers of this run."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("ARTEMIS_REAL_DATA"):
        pytest.skip("ARTEMIS_REAL_DATA does not name a folder of real data")
    return Path(os.environ["ARTEMIS_REAL_DATA"])


@pytest.fixture(scope="session")
def real_sample(real_data, shared_folder):
    """The ArtEmis sample as a prepared dataset."""
    from artemis_hf.data import prepare

    sample = real_data / "artemis-sample"
    sources = [sample / "artemis_dataset_release_v0.csv", sample / "Contrastive.csv"], sample / "wikiart"
    return made_once(shared_folder / "real-sample", lambda out: prepare(*sources, out, splits=sample / "splits.csv"))


@pytest.fixture(scope="session")
def tiny(shared_folder):
    from tiny_world import TinyWorld

    return TinyWorld(shared_folder / "tiny")


@pytest.fixture
def shipped(tiny, monkeypatch):
    """A tiny tuned speaker stands in for the shipped one, whose base model would have to be downloaded."""
    monkeypatch.setattr("artemis_hf.captioning.records._SHIPPED_FOLDER", tiny.speaker("vlm"))
    return tiny.speaker("vlm")


@pytest.fixture
def cli(capsys):
    """Runs a command line in this process, and gives its exit status, stdout and stderr."""
    from artemis_hf.cli import main

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        status = stop.value.code
        return (1, out, err + status) if isinstance(status, str) else (status, out, err)

    yield run
    logger = logging.getLogger("artemis_hf")
    logger.handlers, logger.propagate = [], True
