// A task's form: its two steps, its draft, and sending it without leaving the page until the server has stored it.
// The form also works without this script, on one page and with no drafts.

const DRAFT_DELAY_MS = 3000;
const TIMEOUT_MS = 20_000;
const DRAFT_FIELDS = ["choice", "emotion", "explanation", "pasted", "step", "version"];

const byId = id => document.getElementById(id);
const form = byId("task");
const fields = form.elements;
const candidates = [...form.querySelectorAll(".candidate input")];
const storageKey = `draft ${fields.token.value}`;
const tab = Math.random().toString(36).slice(2, 10);
let rivalVersion = "";
let draftTimer = null;
let sending = false;
let enlarged = 0;

const values = () => new URLSearchParams(new FormData(form));
const picking = () => candidates.length > 0 && fields.step.value === "1";
const pictureOf = candidate => candidate.nextElementSibling;

async function post(action, options) {
  const request = {method: "POST", body: values(), headers: {Accept: "application/json"}, ...options};
  const reply = await fetch(`${form.dataset.home}/${action}`, request);
  if (reply.status === 413) return {problem: "Not saved: the explanation is far too long. Please shorten it."};
  return {status: reply.status, ...await reply.json()};
}

function showProblem(text, offer = "") {
  byId("problem").hidden = !text;
  byId("problem").firstElementChild.textContent = text;
  for (const control of form.querySelectorAll("[data-offer]")) control.hidden = control.dataset.offer !== offer;
  if (text) byId("notice")?.remove();
}

// Drafts. The browser's copy outlives a server that is down. The server's copy serves other devices, and browsers that
// may store nothing. A version counts each tab's edits, and a draft replaces only one whose every edit it has seen.

const edits = version => new URLSearchParams(version ?? "");
const hasSeen = (version, other) => [...edits(other)].every(([id, count]) => +count <= +edits(version).get(id));
const browsersDraft = () => new URLSearchParams(withStorage(storage => storage.getItem(storageKey)) ?? "");

function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

function restoreDraft() {
  const draft = browsersDraft();
  if (!draft.has("token") || (draft.has("version") && hasSeen(fields.version.value, draft.get("version")))) return;
  for (const name of DRAFT_FIELDS) {
    if (fields[name]) fields[name].value = draft.get(name) ?? "";
  }
  sendDraft();
}

function showRival(version) {
  rivalVersion = version;
  showProblem("This draft is not kept, since you have another for this task, from another tab or device.", "drafts");
}

function keepDraft(alsoSeen = "") {
  const version = edits(fields.version.value);
  for (const [id, count] of edits(alsoSeen)) version.set(id, Math.max(count, version.get(id)));
  version.set(tab, Number(version.get(tab)) + 1);
  fields.version.value = version;
  byId("draft").textContent = "";
  byId("notice")?.remove();
  const stored = browsersDraft().get("version");
  if (!hasSeen(version, stored)) return showRival(stored);
  withStorage(storage => storage.setItem(storageKey, values()));
  draftTimer ??= setTimeout(sendDraft, DRAFT_DELAY_MS);
}

async function sendDraft() {
  clearTimeout(draftTimer);
  draftTimer = null;
  const sent = fields.version.value;
  if (!hasSeen(sent, browsersDraft().get("version"))) return;
  const reply = await post("draft", {keepalive: true}).catch(() => null);
  if (sending || sent !== fields.version.value) return;
  byId("draft").textContent = reply?.kept ? "Draft kept" : reply ? "" : "Offline";
  if (!reply) draftTimer ??= setTimeout(sendDraft, DRAFT_DELAY_MS);
  else if (reply.kept) return;
  else if (reply.version) showRival(reply.version);
  else if (byId("problem").hidden) showProblem(reply.problem ?? "This task was answered or skipped in another tab.", "move-on");
}

byId("this-draft").addEventListener("click", () => {
  showProblem("");
  keepDraft(rivalVersion);
});
byId("other-draft").addEventListener("click", () => {
  if (hasSeen(fields.version.value, browsersDraft().get("version"))) withStorage(storage => storage.removeItem(storageKey));
  location.reload();
});

// Steps

function showStep() {
  if (!candidates.length) return;
  const picked = candidates.find(candidate => candidate.checked);
  byId("picking").hidden = byId("enlarge").hidden = !picking();
  byId("answering").hidden = byId("back").hidden = picking();
  byId("submit").textContent = picking() ? "Continue" : "Submit";
  byId("picked").hidden = byId("feeling").hidden = !picked;
  byId("confirm-none").hidden = Boolean(picked);
  if (picked) byId("picked").querySelector("a").href = byId("picked").querySelector("img").src = pictureOf(picked).src;
}

function goToStep(step) {
  fields.step.value = step;
  showProblem("");
  keepDraft();
  showStep();
  scrollTo(0, 0);
  if (picking()) form.querySelector("[name=choice]:checked").focus();
  else focusStart();
}

function enlargeCandidate(position) {
  enlarged = (position + candidates.length) % candidates.length;
  enlarge(pictureOf(candidates[enlarged]), form.querySelector(".given img"));
}

async function send(action, body = values()) {
  if (sending) return;
  sending = true;
  byId("submit").ariaDisabled = "true";
  const unreachable = {problem: "The server did not answer, so this may not be saved. Your work is still here: please try again."};
  const reply = await post(action, {body, signal: AbortSignal.timeout(TIMEOUT_MS)}).catch(() => unreachable);
  if (reply.next) {
    withStorage(storage => storage.removeItem(storageKey));
    location.replace(new URL(reply.next, document.baseURI));
    return;
  }
  sending = false;
  byId("submit").ariaDisabled = null;
  showProblem(reply.problem ?? unreachable.problem, reply.offer ?? ([401, 403, 409].includes(reply.status) ? "move-on" : ""));
}

form.addEventListener("submit", event => {
  event.preventDefault();
  if (event.submitter === byId("skip")) send("skip");
  else if (event.submitter === byId("discard")) send("skip", new URLSearchParams(new FormData(form, event.submitter)));
  else if (!picking()) send("answer");
  else if (fields.choice.value) goToStep(2);
  else showProblem("Please pick a painting, or No Image Available.");
});
// The second click of a double click would land on Submit after Continue, or on the next task.
form.addEventListener("click", event => event.detail > 1 && event.target.closest("button") && event.preventDefault());
form.addEventListener("keydown", event => {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  form.requestSubmit();
});

let lengthBefore = 0;
form.addEventListener("beforeinput", ({target}) => {
  lengthBefore = target.value.length - (target.selectionEnd - target.selectionStart);
});
form.addEventListener("input", ({target, inputType}) => {
  if (target === fields.explanation) {
    const pasted = /^insertFrom(Paste|Drop)/.test(inputType) ? Math.max(0, target.value.length - lengthBefore) : 0;
    fields.pasted.value = Math.min(Number(fields.pasted.value) + pasted, target.value.length);
  }
  keepDraft();
});
document.addEventListener("visibilitychange", () => draftTimer && !sending && sendDraft());

if (candidates.length) {
  byId("back").addEventListener("click", () => goToStep(1));
  byId("enlarge").addEventListener("click", () => enlargeCandidate(Math.max(0, candidates.findIndex(one => one.checked))));
  form.querySelectorAll(".lens").forEach((lens, position) => lens.addEventListener("click", () => enlargeCandidate(position)));
  for (const button of zoom.querySelectorAll("[data-turn]")) {
    button.addEventListener("click", () => enlargeCandidate(enlarged + Number(button.dataset.turn)));
  }
  zoom.addEventListener("keydown", ({key}) => {
    const turn = {ArrowLeft: -1, ArrowRight: 1}[key];
    if (turn && !byId("zoom-pick").hidden) enlargeCandidate(enlarged + turn);
  });
  byId("zoom-pick").addEventListener("click", () => {
    zoom.close();
    candidates[enlarged].checked = true;
    goToStep(2);
  });
}

history.replaceState(null, "", location.pathname);  // or a reload would say "Saved." again
restoreDraft();
showStep();
focusStart();
