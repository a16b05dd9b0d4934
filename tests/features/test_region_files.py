import base64
import pickle

import h5py
import numpy as np
import pytest

from artemis_hf.errors import InputError
from artemis_hf.evaluation import evaluate
from artemis_hf.features.extraction import StoredImage, stored_images
from artemis_hf.features.region_files import RegionFile


def write_tsv(path, features):
    def cell(array):
        return str(base64.b64encode(array.astype("<f4").tobytes()))

    rows = [
        f"{key}\t600\t400\t{len(rows)}\t{cell(np.zeros((len(rows), 4)))}\t{cell(rows)}\r\n"
        for key, rows in features.items()
    ]
    path.write_text("".join(rows), newline="")
    return path


def write_hdf5(path, features):
    with h5py.File(path, "w") as file:
        for key, rows in features.items():
            file[f"{key}_features"], file[f"{key}_boxes"] = rows, np.zeros((len(rows), 4))
    return path


def paintings(*names):
    return [StoredImage(name, None, "") for name in names]


@pytest.mark.parametrize(("write", "name"), [(write_tsv, "tmp.csv"), (write_hdf5, "regions.hdf5")])
@pytest.mark.parametrize("ids", ["pickle", "csv", None])
def test_regions_are_found_cut_and_padded(tmp_path, write, name, ids):
    names = ["Ink/a.b-(1)", "Ink/caf\u00e9", "Oil/empty"]
    arrays = [np.arange(8.0).reshape(4, 2), np.array([[9.0, 8]]), np.zeros((0, 2))]
    keys = [7, 8, 9] if ids else names
    (tmp_path / "ids.pkl").write_bytes(
        pickle.dumps([("/Ink/a.b-(1)", 7), ("/Ink/cafe\u0301", 8), ("/Oil/empty.jpg", 9)])
    )
    (tmp_path / "ids.csv").write_text("image_id,painting_id\n7,Ink/a.b-(1)\n8,Ink/caf\u00e9\n9,Oil/empty\n", "utf-8")
    id_file = {"pickle": tmp_path / "ids.pkl", "csv": tmp_path / "ids.csv", None: None}[ids]
    file = RegionFile.of(write(tmp_path / name, dict(zip(keys, arrays, strict=True))), id_file)
    assert file.feature_size() == 2
    read = file.reader(paintings(*names), regions=3, size=2)
    assert read(paintings(*names[::-1])).tolist() == [[[0, 0]] * 3, [[9, 8], [0, 0], [0, 0]], [[0, 1], [2, 3], [4, 5]]]


def test_a_changed_file_is_read_again(tmp_path):
    for rows in (np.ones((1, 2)), np.full((2, 2), 5.0)):
        file = RegionFile(write_tsv(tmp_path / "f.tsv", {"a": rows}))
        assert file.reader(paintings("a"), 1, 2)(paintings("a")).tolist() == [[rows[0].tolist()]]


def test_a_painting_that_the_file_lacks_has_no_regions_and_is_looked_for_once(tmp_path, caplog, monkeypatch):
    file = RegionFile(write_tsv(tmp_path / "f.tsv", {"a": np.ones((1, 2)), "c": np.full((1, 2), 3)}))
    for _ in range(2):
        caplog.clear()
        assert file.reader(paintings(*"abc"), 1, 2)(paintings(*"abc")).tolist() == [[[1, 1]], [[0, 0]], [[3, 3]]]
        assert "no features for 1 of 3 paintings, such as b" in caplog.text
        monkeypatch.setattr(RegionFile, "_entries", None)
    with pytest.raises(InputError, match=r"1 of 1 paintings.*--region-ids"):
        file.reader(paintings("b"), 1, 2)


def test_faults_are_named(tmp_path):
    path = write_tsv(tmp_path / "f.tsv", {"a": np.ones((2, 3)), "b": np.full((1, 3), np.nan), "c": np.ones((5, 3))})
    path.write_bytes(path.read_bytes()[:-20])
    for name, size, message in [
        ("z", 3, "no features for 1 of 1 paintings, such as z"),
        ("a", 4, "does not have 4 finite values"),
        ("b", 3, "does not have 3 finite values"),
        ("c", 3, "line 3: the features are cut short"),
    ]:
        with pytest.raises(InputError, match=message):
            RegionFile(path).reader(paintings(name), 2, size)
    path.write_text("a,b,c\n")
    with pytest.raises(InputError, match="line 1 is not image_id"):
        RegionFile(path).feature_size()


@pytest.mark.parametrize("name", ["m2", "patch-m2"])
def test_training_and_evaluating_on_precomputed_regions(tiny, tmp_path, name, cli):
    rng = np.random.default_rng(0)
    features = {painting: rng.random((rng.integers(1, 7), 12)) for painting in list(stored_images(tiny.data))[1:]}
    file = write_tsv(tmp_path / "regions.tsv", features)
    folder = tiny.train(name, tmp_path / "model", {"epochs": 2}, regions=file)
    assert evaluate(folder, tiny.dataset, metrics=["bleu"], regions=file)["models"][0]["scores"]["bleu_1"] > 0
    for command in (
        ["evaluate", folder, "--dataset", tiny.dataset, "--metrics", "bleu", "--out", tmp_path / "out"],
        ["caption", tiny.files()[0], "--model", folder, "--emotion", "awe"],
    ):
        status, _, error = cli(*command)
        assert status == 1 and "trained on precomputed region features" in error
