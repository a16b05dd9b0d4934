"""What the pages must not do: lose work, say more than the database did, or leave someone stuck."""

import csv
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect
from small_studies import MARKUP, answer, make_study, sentence

from artemis_hf.data import read_table
from artemis_hf.studies import configure_study, create_link, erase_worker, list_workers, study_status
from artemis_hf.studies.controls import read_text

PHONE = {"viewport": {"width": 390, "height": 740}, "is_mobile": True, "has_touch": True}


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def sign_in(page, address, name, password=None):
    page.goto(address)
    page.get_by_label("Your name").fill(name)
    if password:
        page.get_by_label("Password").fill(password)
    press(page, "Sign in" if password else "Start")
    page.wait_for_url(lambda url: url != f"{address}/")


def begin(page):
    press(page, "I agree")
    press(page, "Start")
    page.wait_for_selector("#task")
    page.wait_for_load_state()


def write(page, number, text):
    page.get_by_role("radio", name=f"Painting {number}", exact=True).check()
    press(page, "Continue")
    page.get_by_label("fear").check()
    page.get_by_label("Explanation").fill(text)


def expect_draft(page, task, number, text):
    expect(page.get_by_label("Explanation")).to_have_value(text)
    expect(page.get_by_label("fear")).to_be_checked()
    expect(page.locator("#picked")).to_be_visible()
    assert page.locator("#picked img").get_attribute("src").endswith(task.candidates[number - 1].name)


def test_a_second_tabs_answer_is_refused_and_stays_on_its_page(study, serve, page):
    sign_in(page, serve(study), "ann")
    begin(page)
    task, other = study.lease("ann"), page.context.new_page()
    other.goto(page.url)
    first, second = sentence(), sentence()
    write(other, 2, second)
    write(page, 4, "Too short")
    press(page, "Submit")
    expect(page.locator("#problem")).to_contain_text("too short")
    page.get_by_label("Explanation").fill(first)
    page.get_by_role("button", name="Submit").dblclick()
    expect(page.locator("#notice")).to_have_text("Saved.")
    press(other, "Submit")
    expect(other.locator("#problem")).to_contain_text("Not saved")
    expect(other.get_by_label("Explanation")).to_have_value(second)
    (stored,) = study.answers("pending")
    assert (stored["explanation"], study.image(stored["file_name"])) == (first, task.candidates[3])
    other.get_by_role("link", name="Go to your current task").click()
    expect(other.locator("#picking")).to_be_visible()
    expect(other.locator("#notice")).to_have_count(0)


def test_an_old_review_page_does_not_undo_a_rejection(study, serve, page):
    answer(study, "ann"), answer(study, "ann")
    page.goto(f"{serve(study)}/review/answers")
    older = page.context.new_page()
    older.goto(page.url)
    page.locator("#answer-1").get_by_label("Reject").check()
    press(page, "Save verdicts")
    expect(page.locator("#notice")).to_have_text("Verdicts saved: 1.")
    press(older, "Mark the rest as approved")
    press(older, "Save verdicts")
    expect(older.locator("#problem")).to_contain_text("after this page was opened: answers 1.")
    assert [[row["id"] for row in study.answers(status)] for status in ("rejected", "approved")] == [[1], [2]]


def test_a_draft_survives_a_reload_a_restart_and_a_change_of_device(study, users, serve, new_page):
    address, page, text = serve(study, users=users), new_page(), sentence()
    sign_in(page, address, "ann", "her secret")
    begin(page)
    task = study.lease("ann")
    write(page, 7, "The first words")
    page.reload()
    expect_draft(page, task, 7, "The first words")

    serve.stop()
    page.get_by_label("Explanation").fill(text)
    press(page, "Submit")
    expect(page.locator("#problem")).to_contain_text("The server did not answer")
    serve(study, users=users)
    page.reload()
    expect_draft(page, task, 7, text)

    page.get_by_label("Explanation").fill(f"{text} more")
    expect(page.locator("#draft")).to_have_text("Draft kept")
    sign_in(elsewhere := new_page(), address, "ann", "her secret")
    expect_draft(elsewhere, task, 7, f"{text} more")
    press(elsewhere, "Submit")
    expect(elsewhere.locator("#notice")).to_have_text("Saved.")
    assert [row["explanation"] for row in study.answers("pending")] == [f"{text} more"]


def test_a_phone_shows_all_candidates_with_the_instruction_and_enlarges_each(study, serve, new_page):
    sign_in(page := new_page(**PHONE), serve(study), "ann")
    begin(page)
    thumbnails = page.locator(".candidate img").all()
    above, below = page.locator(".given").bounding_box(), page.locator(".actions").bounding_box()
    assert len(thumbnails) == 24 and page.evaluate("document.documentElement.scrollWidth") == 390
    for box in (thumbnail.bounding_box() for thumbnail in thumbnails):
        assert above["y"] + above["height"] <= box["y"] and box["y"] + box["height"] <= below["y"] < 740
    expect(page.get_by_role("heading", name="Pick the most similar")).to_be_in_viewport(ratio=1)
    assert study.lease("ann").token not in page.inner_text("body") and page.get_by_role("textbox").count() == 0

    page.get_by_label("Enlarge: The given painting").first.tap()
    assert page.locator("#zoom-main img").bounding_box()["width"] > 340
    press(page, "Close")
    page.get_by_label("Enlarge painting 23").tap()
    press(page, "Next painting")
    expect(page.locator("#zoom-main img")).to_have_js_property("naturalWidth", 320)
    press(page, "Pick this one")
    page.get_by_label("fear").tap()
    page.get_by_label("Explanation").fill("Too short")
    expect_draft(page, study.lease("ann"), 24, "Too short")
    assert page.get_by_role("textbox").count() == 1
    press(page, "Submit")
    expect(page.locator("#problem")).to_be_in_viewport(ratio=1)


def test_the_keyboard_alone_suffices_and_the_focus_follows_each_step(study, users, serve, page):
    def at(heading):
        expect(page.get_by_role("heading", name=heading)).to_be_focused()
        page.wait_for_load_state()

    def keys(*names):
        for name in names:
            page.keyboard.press(name)

    configure_study(study, min_seconds=0)
    page.goto(create_link(study, "invitation", serve(study, users=users), name="Kim", quota=2))
    for heading in ("Before you begin", "What to do"):
        at(heading)
        keys("Tab", "Enter")
    at("Pick the most similar")
    task = study.lease("invitation:kim")
    keys("Tab", "ArrowRight", "ArrowRight", "Enter")
    at("How does your pick")
    keys("Tab", "ArrowDown", "Tab", "Tab", "Tab", "Enter")  # Back
    expect(page.get_by_role("radio", name="Painting 3", exact=True)).to_be_focused()
    keys("Enter", "Tab", "Tab")
    page.keyboard.type("The grey wall shuts out all light.")
    keys("Control+Enter")
    expect(page.locator(".progress")).to_contain_text("1 of 2")
    at("Pick the most similar")
    keys("Tab", "ArrowLeft", "Enter")
    at("Submit to confirm")
    keys("Tab", "Enter")
    at("You have finished")
    first, second = study.answers("pending")
    assert (study.image(first["file_name"]), first["emotion"], first["flags"]) == (task.candidates[2], "disgust", {})
    assert second["file_name"] is None


def test_pasted_text_is_flagged_even_after_a_reload(study, serve, page):
    configure_study(study, min_seconds=0)
    sign_in(page, serve(study), "ann")
    begin(page)
    write(page, 1, sentence())
    for key in ("ControlOrMeta+a", "ControlOrMeta+x", "ControlOrMeta+v"):
        page.keyboard.press(key)
    page.reload()
    press(page, "Submit")
    expect(page.locator("#notice")).to_have_text("Saved.")
    assert study.answers("pending")[0]["flags"] == {"pasted": "47 of 47 characters"}


def test_a_refused_export_is_on_screen_and_signing_out_closes_the_review(study, users, serve, new_page):
    address = serve(study, users=users)
    sign_in(page := new_page(**PHONE), address, "eve", "other secret")
    page.get_by_role("link", name="Dataset CSV").click()
    expect(page.locator("#problem")).to_contain_text("no approved answers")
    expect(page.locator("#problem")).to_be_in_viewport(ratio=1)
    cookies = page.context.cookies()
    press(page, "Sign out")
    expect(page.get_by_label("Password")).to_be_visible()
    page.context.add_cookies(cookies)
    page.goto(f"{address}/review")
    expect(page.get_by_label("Password")).to_be_visible()


def test_the_dashboard_shows_the_gap_closing_by_itself_even_while_a_tile_has_the_focus(study, serve, page):
    page.clock.install()
    page.goto(f"{serve(study)}/review")
    expect(page.locator("#balance")).to_contain_text("The gap was 100.0 points, and is now 100.0.")
    for _ in range(25):
        answer(study, "ann")
    (tile := page.get_by_role("link", name="pending")).focus()
    page.clock.run_for(10_000)
    expect(page.locator("#balance")).to_contain_text("is now 66.7.")  # (125 - 25) / 150
    expect(page.locator(".chart polyline")).to_have_count(2)
    expect(tile).to_be_focused()
    assert page.locator("polyline.positive").get_attribute("points").split()[::25] == ["44.0,10.0", "470.0,40.0"]


def test_markup_and_formulas_stay_text_on_every_page_and_in_the_spreadsheet(study, users, serve, page):
    def stays_text(*selectors):
        assert page.locator("img[src=x]").count() == 0 and page.title() != "1"
        for selector in selectors:
            assert page.locator(selector).first.inner_text().removeprefix("prolific:") == MARKUP

    configure_study(study, consent=MARKUP)
    address = serve(study, users=users)
    link = create_link(study, "prolific", address, quota=1, completion_code=MARKUP).partition("?")[0]
    page.goto(f"{link}?{urlencode(dict.fromkeys(['PROLIFIC_PID', 'STUDY_ID', 'SESSION_ID'], MARKUP))}")
    stays_text()
    begin(page)
    write(page, 1, f"</textarea>{MARKUP}")
    expect(page.locator("#draft")).to_have_text("Draft kept")
    page.reload()
    stays_text()
    page.get_by_label("Explanation").fill(MARKUP)
    press(page, "Submit")
    stays_text("#code")

    sign_in(page, address, "eve", "other secret")
    page.get_by_role("link", name="Workers", exact=True).click()
    stays_text(".worker")
    page.locator(".worker").click()
    stays_text("h1 .worker", ".explanation", ".answer .worker")
    press(page, "Block")
    expect(page.locator("#notice")).to_have_text(f"prolific:{MARKUP} is blocked.")
    page.get_by_text("Judge all 1 at once").click()
    press(page, "Approve all 1")
    expect(page.locator("#notice")).to_have_text("Answers now approved: 1.")
    page.get_by_role("link", name="Dashboard").click()
    page.get_by_label("Pay for each").fill("0.2")
    files = {}
    for name in ("Dataset CSV", "Spreadsheet", "Pay list"):
        with page.expect_download() as download:
            page.get_by_text(name, exact=True).click()
        files[download.value.suggested_filename] = download.value.path()
    assert read_table(files["Contrastive.csv"])["utterance"].to_pylist() == [MARKUP]
    for name, column in (("answers.csv", "utterance"), ("pay.csv", "platform_id")):
        with files[name].open(encoding="utf-8-sig", newline="") as file:
            (row,) = csv.DictReader(file)
        assert row[column] == f"'{MARKUP}" and not any(cell.startswith("=") for cell in row.values())


@pytest.mark.parametrize("scripts", [True, False])
def test_a_comparison_hides_the_speakers_and_needs_no_script(serve, new_page, tmp_path, scripts):
    study = make_study(tmp_path, "compare")
    sign_in(page := new_page(java_script_enabled=scripts), serve(study), MARKUP)
    begin(page)
    assert "-speaker" not in page.content() and page.locator("img[src=x]").count() == 0
    press(page, "Submit")
    expect(page.locator("#problem")).to_contain_text("choose one of the two")
    page.get_by_text(f"first {MARKUP}").click()
    press(page, "Submit")
    expect(page.locator("#notice")).to_have_text("Saved.")
    assert study_status(study)["preference"]["share"] == 1


def ids(study, status):
    return sorted(row["id"] for row in study.answers(status))


def another_tab(page):
    (other := page.context.new_page()).goto(page.url)
    return other


def fill_in(page, text):
    page.wait_for_load_state()
    page.get_by_label("fear").check()
    page.get_by_label("Explanation").fill(text)


def test_judging_all_of_a_list_that_has_changed_is_refused(study, serve, page):
    for _ in range(3):
        answer(study, "ann")
    study.review("joe", {2: "rejected", 3: "rejected"})
    page.goto(f"{serve(study)}/review/answers?status=rejected")
    study.review("joe", {2: "approved", 1: "rejected"})
    page.get_by_text("Judge all 2 at once").click()
    press(page, "Approve all 2")
    expect(page.locator("#problem")).to_contain_text("Nothing was changed")
    assert ids(study, "rejected") == [1, 3]


def test_a_mark_outlasts_next_and_approve_all_and_a_double_click_counts_once(study, serve, page):
    for _ in range(25):
        answer(study, "ann")
    page.goto(f"{serve(study)}/review/answers")
    page.locator("#answer-1").get_by_label("Reject").check()
    page.once("dialog", lambda question: question.dismiss())
    page.get_by_role("link", name="Workers", exact=True).click(no_wait_after=True)
    press(page, "Next")
    expect(page.locator(".answer").first).to_have_id("answer-21")
    page.locator("#answer-22").get_by_label("Reject").check()
    page.get_by_text("Judge all 24 at once").click()
    page.get_by_role("button", name="Approve all 24").dblclick()
    expect(page.locator("#notice")).to_have_text("Answers now approved: 23. Verdicts saved: 1.")
    assert ids(study, "rejected") == [1, 22] and [row["version"] for row in study.answers("approved")] == [1] * 23


def test_saving_one_text_keeps_the_edits_of_the_others(study, serve, page):
    page.goto(f"{serve(study)}/review/texts")
    page.locator("[name=consent]").fill("Our terms.\nIn two lines.")
    page.locator("[name=end]").fill("Goodbye.")
    press(page, "Save the end text")
    expect(page.locator("#notice")).to_have_text("The end text is saved.")
    expect(page.get_by_text("Not saved yet")).to_have_count(1)
    assert read_text(study, "consent").version == 0
    press(page, "Save the consent text")
    expect(page.locator("#notice")).to_have_text("The consent text is saved.")
    assert [read_text(study, name).content for name in ("consent", "end")] == ["Our terms.\nIn two lines.", "Goodbye."]


@pytest.mark.parametrize("same_browser", [True, False])
def test_an_older_tab_replaces_a_draft_only_when_told_to(serve, new_page, tmp_path, same_browser):
    address = serve(make_study(tmp_path))
    sign_in(page := new_page(), address, "ann")
    begin(page)
    if same_browser:
        older = another_tab(page)
    else:
        sign_in(older := new_page(), address, "ann")
    fill_in(page, "The later words")
    page.evaluate("sendDraft()")
    expect(page.locator("#draft")).to_have_text("Draft kept")
    older.get_by_label("awe").check()
    older.evaluate("sendDraft()")
    expect(older.locator("#problem")).to_contain_text("This draft is not kept")
    assert "The later words" in page.request.get(page.url).text()
    older.reload() if same_browser else press(older, "Show the other draft")
    expect(older.get_by_label("Explanation")).to_have_value("The later words")
    fill_in(older, "Other words")
    older.evaluate("sendDraft()")
    fill_in(page, "The last words")
    page.evaluate("sendDraft()")
    press(page, "Keep this one")
    page.evaluate("sendDraft()")
    assert "The last words" in page.request.get(page.url).text()


@pytest.mark.parametrize("scripts", [True, False])
def test_saved_goes_when_the_next_answer_begins_and_skip_asks_before_discarding(serve, new_page, tmp_path, scripts):
    study = make_study(tmp_path)
    sign_in(page := new_page(java_script_enabled=scripts), serve(study), "ann")
    begin(page)
    fill_in(page, sentence())
    press(page, "Submit")
    expect(page.locator("#notice")).to_be_visible()
    fill_in(page, "Some words")
    expect(page.locator("#notice")).to_be_hidden()
    token = study.lease("ann").token
    press(page, "Skip")
    expect(page.locator("#problem")).to_contain_text("Skipping discards")
    assert study.lease("ann").token == token and page.get_by_label("Explanation").input_value() == "Some words"
    press(page, "Discard and skip")
    expect(page.get_by_label("Explanation")).to_have_value("")
    assert study.lease("ann").token != token


def test_skipping_all_earns_no_code_and_a_code_once_given_stays(users, serve, page, tmp_path):
    study = make_study(tmp_path, per_task=1)
    for _ in range(23):
        answer(study, "bob")
    link = create_link(study, "panel", serve(study, users=users), quota=3, id_parameter="id", completion_code="C0DE")
    page.goto(f"{link}?id=w1")
    begin(page)
    fill_in(page, sentence())
    press(page, "Submit")
    expect(page.locator(".progress")).to_contain_text("1 of 3")
    page.wait_for_load_state()
    press(page, "Skip")
    expect(page.get_by_role("heading", name="You have skipped all")).to_be_visible()
    assert "C0DE" not in page.content()
    press(page, "Show the skipped tasks again")
    fill_in(page, sentence())
    press(page, "Submit")
    expect(page.locator("#code")).to_have_text("C0DE")
    study.review("eve", {1: "rejected"})
    page.reload()
    expect(page.locator("#code")).to_have_text("C0DE")


def test_declining_in_one_tab_stops_the_other_and_each_answer_keeps_its_consent_text(serve, page, tmp_path):
    study = make_study(tmp_path)
    sign_in(page, serve(study), "ann")
    other = another_tab(page)
    begin(page)
    fill_in(page, sentence())
    press(page, "Submit")
    expect(page.locator("#notice")).to_have_text("Saved.")
    press(other, "I do not agree")
    expect(other.get_by_text("No more answers will be collected")).to_be_visible()
    fill_in(page, text := sentence())
    page.evaluate("sendDraft()")
    press(page, "Submit")
    expect(page.locator("#problem")).to_contain_text("not agreed to the current")
    assert not any(text.encode() in path.read_bytes() for path in study.folder.glob("study.*"))
    configure_study(study, consent="New terms.")
    page.reload()
    press(page, "I agree")
    fill_in(page, text)
    press(page, "Submit")
    expect(page.locator("#notice")).to_have_text("Saved.")
    assert [row["consent"] for row in study.answers("pending")] == [0, read_text(study, "consent").version]


def test_an_erased_workers_open_tab_does_not_bring_them_back(study, users, serve, page):
    sign_in(page, serve(study, users=users), "ann", "her secret")
    begin(page)
    write(page, 1, sentence())
    erase_worker(study, "ann")
    page.evaluate("sendDraft()")
    press(page, "Submit")
    expect(page.locator("#problem")).to_contain_text("signed out")
    page.reload()
    expect(page.get_by_label("Password")).to_be_visible()
    assert list_workers(study) == []


def test_a_worker_without_a_link_is_thanked(serve, page, tmp_path):
    configure_study(study := make_study(tmp_path, per_task=1), end="Many thanks from the lab.")
    for _ in range(24):
        answer(study, "bob")
    sign_in(page, serve(study), "ann")
    begin(page)
    fill_in(page, sentence())
    press(page, "Submit")
    expect(page.locator(".card")).to_contain_text("Answers saved: 1. Many thanks from the lab.")


def test_a_phone_held_sideways_shows_the_whole_given_painting(study, serve, new_page):
    sign_in(page := new_page(**PHONE), serve(study), "ann")
    begin(page)
    for width, height in ((844, 390), (667, 320)):
        page.set_viewport_size({"width": width, "height": height})
        painting, bar = page.locator(".given img").bounding_box(), page.locator(".actions").bounding_box()
        assert painting["y"] >= 0 and painting["height"] >= 110 and painting["y"] + painting["height"] <= bar["y"]
