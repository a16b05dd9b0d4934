import json
import shutil

import pytest

from artemis_hf.metrics import meteor_available

from . import coco_oracle


@pytest.fixture(scope="session")
def stored():
    """Sentences written for these tests, with what pycocoevalcap 1.2 makes of them."""
    return json.loads(coco_oracle.STORED.read_text())


@pytest.fixture(scope="session")
def items(stored):
    return [row[0] for row in stored["items"]], [row[1:] for row in stored["items"]]


@pytest.fixture(scope="session")
def coco():
    if not meteor_available():
        pytest.skip("pycocoevalcap, which holds METEOR's word tables, is not installed")
    return coco_oracle


@pytest.fixture(scope="session")
def java(coco):
    if not shutil.which("java"):
        pytest.skip("the live comparison needs java on PATH")
    with pytest.MonkeyPatch.context() as patch:
        # These runs are too short to repay Java's optimising compiler and its collector's threads.
        patch.setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
        yield coco
    coco.stop_meteor()
