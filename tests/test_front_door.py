"""The names at the top of the package."""

import subprocess
import sys

import pytest

import artemis_hf
from artemis_hf import captioning, data, evaluation, workflows


def test_each_name_is_its_folders_own():
    homes = {"Speaker": captioning, "prepare": data, "train": workflows, "evaluate": evaluation}
    homes["score_file"] = evaluation
    assert {name: getattr(artemis_hf, name) for name in artemis_hf.__all__} == {
        name: getattr(home, name) for name, home in homes.items()
    }
    with pytest.raises(AttributeError, match="no attribute 'fit'"):
        _ = artemis_hf.fit


def test_importing_the_package_and_scoring_need_no_torch():
    code = "import sys; from artemis_hf import score_file; print('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "False\n"
