import json
import shutil
from pathlib import Path

import pytest


@pytest.fixture
def expected(tmp_path, monkeypatch):
    """Works in a folder with what earlier releases stored, and gives what they answered then."""
    for archive in Path(__file__).parent.glob("*.zip"):
        shutil.unpack_archive(archive, tmp_path)
    monkeypatch.chdir(tmp_path)  # the folders name their pretrained models by relative paths
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path / "gradio"))
    return {key: value for path in Path().glob("expected*.json") for key, value in json.loads(path.read_text()).items()}
