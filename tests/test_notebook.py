"""The Colab notebook, in a real kernel. pip works out the install, and finds all but the package itself in place."""

from pathlib import Path

import nbformat
from nbclient import NotebookClient

from artemis_hf.captioning import Speaker
from artemis_hf.captioning.records import SHIPPED

ROOT = Path(__file__).parents[1]

_COLAB = """
import sys, types
colab = sys.modules["google.colab"] = types.ModuleType("google.colab")
colab.files = types.SimpleNamespace(upload=lambda: {"my picture.jpg": b""})
"""


def test_it_goes_from_install_to_a_captioned_picture(tiny, tmp_path, monkeypatch):
    notebook = nbformat.read(ROOT / "notebooks" / "caption_a_picture.ipynb", as_version=4)
    nbformat.validate(notebook)
    parameters = next(cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ()))
    assert SHIPPED in parameters.source
    parameters.source += f"{_COLAB}\nSOURCE, MODEL = {str(ROOT)!r}, {str(tiny.speaker('sat'))!r}"
    (tmp_path / "my picture.jpg").write_bytes(tiny.files()[0].read_bytes())
    # pip reads a negative option's variable the other way round: 0 turns the isolation off.
    for name, value in {"PIP_DRY_RUN": "1", "PIP_NO_INDEX": "1", "PIP_NO_BUILD_ISOLATION": "0"}.items():
        monkeypatch.setenv(name, value)
    for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / name))
    NotebookClient(notebook, timeout=600, startup_timeout=300).execute(cwd=tmp_path)

    _, install, picture, captions = (cell.outputs for cell in notebook.cells if cell.cell_type == "code")
    assert install[-1].text.split()[:2] == ["Would", "install"] and len(install[-1].text.split()) == 3
    assert "image/png" in picture[-1].data
    expected = Speaker.load(tiny.speaker("sat")).caption(tiny.files()[0], "all")
    assert "".join(output.text for output in captions) == "".join(f"{each.emotion}: {each.text}\n" for each in expected)
