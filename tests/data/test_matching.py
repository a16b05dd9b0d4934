import os
import shutil
import sys
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from artemis_hf.data.matching import ImageCatalog, Matcher
from artemis_hf.data.names import Name, match_key


def identify(files, *names, roots=None):
    """For each name, its id and file, or its problem."""
    names = [Name(*name) for name in names]
    catalog = ImageCatalog(roots or [files.images])
    matches = catalog.match(names)
    found, problems = catalog.identify(matches), matches.problems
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


def as_copied(name):
    """As one WikiArt copy has it: UTF-8 read as cp866, and that read as cp437."""
    return name.encode().decode("cp866").encode().decode("cp437")


@pytest.mark.parametrize(
    ("name", "on_disk"),
    [
        ("zoã©-mã¼ller_barn", as_copied("zoã©-mã¼ller_barn")),
        ("zoé_barn", as_copied("zoe\u0301_barn")),
        ("zoã©_barn", "zoe_barn"),
        ("zoé_barn", "zo__barn"),
        ("ann_l'atelier", "ann_latelier"),
        ("ann_no-title-17", "ann_no_title_17"),
    ],
)
def test_a_mangled_copy_is_found_and_reported(files, name, on_disk):
    files.paint(f"New-Realism/{on_disk}", "New-Realism/other")
    report = files.prepare(files.v1(("New_Realism", name, "awe", "x")), strict=True)
    assert files.column("painting_id") == [f"New_Realism/{name}"]
    assert "ASCII letters and digits alone: 1" in report.summary()


@pytest.mark.parametrize(
    ("names", "on_disk", "found"),
    [
        (["a-b"], ["a_b", "ab"], []),
        (["a_1-11", "a_11-1"], ["a_11-1"], ["a_11-1"]),
        (["a-b", "a'b"], ["a_b"], []),
        (["img_谷仓"], ["img_码头"], []),
        (["1-11"], ["11-1"], []),
    ],
)
def test_letters_and_digits_decide_only_where_nothing_else_could_be_meant(names, on_disk, found):
    matches = Matcher(on_disk).match(Name("", name) for name in names)
    assert [name.id for name in matches.found] == found
    assert len(matches.problems) == len(names) - len(found)


def test_an_id_is_found_from_a_longer_or_shorter_path_but_not_from_two():
    matcher = Matcher(["Pop/a", "a", "Cubism/b", "Pop/b", "c.jpg"])
    names = [Name("", name) for name in ("/data/Pop/a.jpg", "photos/a.png", "b", "cats/c.jpg", "dogs/c.jpg")]
    matches = matcher.match(names)
    assert matches.found == {names[0]: "Pop/a", names[1]: "a"}
    assert "Both Cubism/b and Pop/b" in matches.problems[names[2]]


def test_thousands_of_files_of_one_name_are_told_apart():
    paths = [f"{number}/image.png" for number in range(2000)]
    assert list(Matcher(paths).match(Name("", path) for path in paths).found.values()) == paths


def test_a_name_with_an_extension_is_a_file_before_it_is_a_stem(files):
    files.paint("a.jpg", "a.jpg.png", "a.png")
    names = ["a.jpg", "a.jpg.png", "a.png"]
    assert identify(files, *(("", name) for name in names)) == [(name, name) for name in names]
    (files.images / "a.jpg").unlink()
    assert "fit the name" in identify(files, ("", "a.jpg"))[0]


def test_a_missing_picture_does_not_get_that_of_another_extension(files):
    files.paint("a.jpg")
    jpeg, png = identify(files, ("", "a.jpg"), ("", "a.png"))
    assert jpeg == ("a", "a.jpg") and "several extensions" in png


def test_a_bare_name_in_two_image_folders_is_not_settled_by_their_order(files):
    files.paint("one/0001.png", "two/0001.png")
    assert "fit the name" in identify(files, ("", "0001.png"), roots=[files.images / "one", files.images / "two"])[0]


@pytest.mark.parametrize(
    ("name", "known"),
    [
        ("4200", "val2014/COCO_val2014_000000004200.jpg"),
        ("4200", "000000004200.jpg"),
        ("val2014/COCO_val2014_000000004200.jpg", "4200"),
        ("000000004200.jpg", "4200"),
    ],
)
def test_a_number_is_its_padded_file(name, known):
    matches = Matcher([known, "000000042000.jpg", "IMG_4200.jpg"]).match([Name("", name)])
    assert list(matches.found.values()) == [known] and "number" in matches.notes[0]


@pytest.mark.parametrize(
    "url",
    [
        "/data/upload/3/1a2b3c4d-study_1.png",
        "http://localhost:8080/data/upload/3/1a2b3c4d-study_1.png",
        "/data/local-files/?d=batch/study%201.png",
        "https://bucket.example/batch/study%201.png?Signature=se/cret.png",
        "s3://bucket/study 1.png",
    ],
)
def test_an_address_means_the_picture_at_its_end(files, url):
    files.paint("study 1.png", "study 11.png")
    assert identify(files, Name.of("", url)) == [("study 1", "study 1.png")]


@pytest.mark.parametrize("form", ["/data/upload/3/0000000{}-a.png", "https://bucket.example/{}/a.png"])
def test_two_addresses_do_not_share_a_picture(files, form):
    files.paint("a.png")
    assert all("several" in problem for problem in identify(files, ("", form.format(1)), ("", form.format(2))))
