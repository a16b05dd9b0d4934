import logging
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Set before any library reads them, and inherited by the processes that tests start.
_CACHES = tempfile.TemporaryDirectory(prefix="artemis-hf-tests-", ignore_cleanup_errors=True)
os.environ["ARTEMIS_HF_CACHE"] = f"{_CACHES.name}/artemis-hf"
os.environ["HF_HOME"] = f"{_CACHES.name}/huggingface"
os.environ["HF_DATASETS_CACHE"] = f"{_CACHES.name}/datasets"
os.environ["HF_HUB_OFFLINE"] = "1"
if "PYTEST_XDIST_WORKER" in os.environ:  # there is a worker for each core already
    os.environ["OMP_NUM_THREADS"] = "1"


def pytest_unconfigure():
    _CACHES.cleanup()


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("ARTEMIS_REAL_DATA"):
        pytest.skip("ARTEMIS_REAL_DATA does not name a folder of real data")
    return Path(os.environ["ARTEMIS_REAL_DATA"])


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    from tiny_world import TinyWorld

    return TinyWorld(tmp_path_factory.mktemp("tiny"))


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
