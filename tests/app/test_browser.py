from playwright.sync_api import expect

from artemis_hf.data import read_table
from artemis_hf.studies import start_labelling, study_status
from artemis_hf.workflows import start_comparison

MARKUP = '=1+1 <img src=x onerror="document.title=1"> <b>bold</b> ${7*7} {{7*7}} **sky**'


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def begin(page, address):
    page.goto(address)
    page.get_by_label("Your name").fill("ann")
    press(page, "Start")


def test_both_steps_then_review_then_export(study, serve, page):
    begin(page, serve(study))
    expect(page.locator("#task")).to_contain_text("Step 1")
    task = study.lease("ann")
    thumbnails = page.locator("#candidates img")
    expect(thumbnails).to_have_count(len(task.candidates))
    expect(page.locator("#task img")).to_have_js_property("naturalWidth", 32)
    for _ in range(2):  # the same painting can be picked again after going back
        thumbnails.nth(2).click()
        expect(page.locator("#task")).to_contain_text("Step 2")
        press(page, "Back")
        expect(page.locator("#task")).to_contain_text("Step 1")
    thumbnails.nth(3).click()
    expect(page.locator("#task")).to_contain_text("Step 2")
    expect(page.get_by_role("radio")).to_have_count(4)
    page.get_by_role("radio", name=task.emotions[1]).check()
    page.get_by_label("Explanation").fill("Too short")
    press(page, "Submit")
    expect(page.locator("#notice")).to_contain_text("too short")
    expect(page.get_by_label("Explanation")).to_have_value("Too short")
    page.get_by_label("Explanation").fill(MARKUP)
    page.get_by_role("button", name="Submit").dblclick()
    expect(page.locator("#task")).to_contain_text("Step 1")
    (stored,) = study.answers("pending")
    assert study.image(stored["file_name"]) == task.candidates[3]

    press(page, "No Image Available")
    expect(page.locator("#task")).to_contain_text("confirm")
    press(page, "Submit")
    expect(page.locator("#notice")).to_contain_text("Your answers so far: 2")

    page.get_by_role("tab", name="Review").click()
    expect(page.locator("#progress")).to_contain_text("No Image Available: 50.0%")
    expect(page.locator(".explanation")).to_have_text(MARKUP)
    assert page.locator(".explanation *").count() == 0
    page.get_by_role("radio", name="Reject", exact=True).nth(1).check()
    press(page, "Mark the rest as approved")
    expect(page.get_by_role("radio", name="Approve", exact=True).first).to_be_checked()
    press(page, "Save verdicts")
    expect(page.locator("#progress")).to_contain_text("0 pending, 1 approved, 1 rejected")

    with page.expect_download() as download:
        press(page, "Export")
    assert download.value.suggested_filename == "Contrastive.csv"
    (row,) = read_table(download.value.path()).to_pylist()
    assert (row["utterance"], row["emotion"], row["painting"]) == (MARKUP, task.emotions[1], stored["painting"])


def test_the_first_round_behind_a_login(tiny, serve, page, tmp_path):
    study = start_labelling(tiny.gallery.images, tmp_path / "study")
    (tmp_path / "users.csv").write_text("name,password\nAnn,secret\n")
    page.goto(serve(study, users=tmp_path / "users.csv"))
    page.get_by_label("username").fill("Ann")
    page.get_by_label("password").fill("secret")
    press(page, "Login")
    press(page, "Start")
    expect(page.get_by_role("radio")).to_have_count(9)
    expect(page.get_by_role("tab", name="Review")).to_have_count(0)
    page.get_by_role("radio", name="something else").check()
    page.get_by_label("Explanation").fill("I cannot tell what this shows.")
    press(page, "Submit")
    expect(page.locator("#notice")).to_contain_text("Saved")
    expect(page.get_by_label("Explanation")).to_have_value("")
    assert [(row["annotator"], row["emotion"]) for row in study.answers("pending")] == [("ann", "something else")]


def test_a_comparison_hides_the_speakers(tiny, serve, page, tmp_path):
    speakers = tiny.speaker("sat-plain"), tiny.speaker("nn-plain")
    study = start_comparison(*speakers, tmp_path / "study", tiny.dataset, split="train", paintings=3)
    begin(page, serve(study))
    expect(page.locator(".caption")).to_have_count(2)
    assert "-plain" not in page.content()
    page.get_by_role("radio", name="B", exact=True).check()
    press(page, "Submit")
    expect(page.locator("#notice")).to_contain_text("Saved")
    assert study_status(study)["preference"]["votes"] == 1
