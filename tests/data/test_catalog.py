import os
import shutil
import sys
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from artemis_hf.data.catalog import ImageCatalog
from artemis_hf.data.names import Name, match_key


def identify(files, *names, roots=None):
    """For each name, its id and file, or its problem."""
    names = [Name(*name) for name in names]
    found, problems = ImageCatalog(roots or [files.images]).identify(names)
    return [
        (found[name].name.id, found[name].path.relative_to(files.images).as_posix())
        if name in found
        else problems[name]
        for name in names
    ]


@given(st.text("abc-.(éèíàöñçłšœ’–", min_size=1, max_size=8), st.sampled_from(["NFC", "NFD"]))
def test_garbled_names_match_their_originals(name, form):
    garbled = name.encode().decode("latin-1").lower()
    assert match_key(unicodedata.normalize(form, garbled)) == match_key(unicodedata.normalize(form, name))


def test_accents_still_tell_names_apart():
    assert len({match_key(name) for name in ("cafe", "café", "cafè")}) == 3
    assert match_key("it’s-café".encode().decode("cp1252")) == "it’s-café"


@pytest.mark.parametrize(
    ("name", "on_disk", "painting_id"),
    [
        (("Pop", "st.-ann-(no.-2)"), "Pop/st.-ann-(no.-2).jpg", "Pop/st.-ann-(no.-2)"),
        (("Pop", "a[1]*"), "Pop/a[1]*.jpg", "Pop/a[1]*"),
        (("Pop", "cafã©"), "Pop/cafa\u0303©.jpg", "Pop/cafã©"),
        (("Pop", "cafã©"), "Pop/café.jpg", "Pop/cafã©"),
        (("Pop", "a.jpg"), "Pop/a.jpg", "Pop/a"),
        (("Pop", "a.jpg"), "Pop/a.PNG", "Pop/a"),
        (("Pop", "a.jpg"), "Pop/a.jpg.jpg", "Pop/a.jpg"),
        (("Pop Art", "A"), "unpacked/pop_art/a.JPG", "Pop Art/A"),
        (("Pop", "a"), "a.jpg", "Pop/a"),
        (("", "a"), "holiday/a.webp", "a"),
        (("", "holiday/a.webp"), "holiday/a.webp", "holiday/a"),
        (("", "/old/disk/wikiart/holiday/a"), "holiday/a.jpg", "/old/disk/wikiart/holiday/a"),
    ],
)
def test_names_find_their_file(files, name, on_disk, painting_id):
    files.paint(on_disk, "Other/b")
    assert identify(files, name) == [(painting_id, on_disk)]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such file names")
def test_file_name_in_latin_1(files):
    files.paint(os.fsdecode(b"Pop/caf\xe9"))
    assert identify(files, ("Pop", "café"))[0][0] == "Pop/café"


def test_style_is_part_of_the_key(files):
    files.paint("Pop/a", "Cubism/a")
    pop, cubism, other, bare = identify(files, ("Pop", "a"), ("Cubism", "a"), ("Baroque", "a"), ("", "a"))
    assert (pop, cubism) == (("Pop/a", "Pop/a.jpg"), ("Cubism/a", "Cubism/a.jpg"))
    assert "No image is named 'Baroque/a'" in other
    assert "fit the name" in bare


def test_flat_file_does_not_stand_for_two_styles(files):
    files.paint("a")
    assert all("several styles" in problem for problem in identify(files, ("Pop", "a"), ("Cubism", "a")))


def test_spellings_of_one_file_share_an_id(files):
    files.paint("Pop/ann")
    assert set(identify(files, ("POP", "Ann"), ("Pop", "ann.jpg"), ("", "ann"))) == {("Pop/ann", "Pop/ann.jpg")}


def test_extension_tells_two_files_apart(files):
    files.paint("a.jpg", "a.png")
    jpeg, png, bare = identify(files, ("", "a.jpg"), ("", "a.png"), ("", "a"))
    assert (jpeg, png) == (("a.jpg", "a.jpg"), ("a.png", "a.png"))
    assert "fit the name" in bare


def test_first_folder_wins_and_copies_are_not_ambiguous(files):
    files.paint("one/Pop/a", "two/Pop/a", "one/Pop/b")
    roots = [files.images / "two", files.images / "one"]
    found = identify(files, ("Pop", "a"), ("Pop", "b"), roots=roots)
    assert found == [("Pop/a", "two/Pop/a.jpg"), ("Pop/b", "one/Pop/b.jpg")]
    shutil.copy(files.images / "one/Pop/b.jpg", files.images / "two/Pop")
    assert identify(files, ("Pop", "b")) == [("Pop/b", "one/Pop/b.jpg")]


def test_names_cannot_leave_the_folder(files):
    files.paint("Pop/a", "../outside")
    names = [("", "../outside"), ("..", "outside"), ("Pop", "../../outside"), ("", str(files.folder / "outside.jpg"))]
    assert all(problem.startswith("No image") for problem in identify(files, *names))
