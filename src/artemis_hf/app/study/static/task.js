// A task's form: its two steps, its draft, and sending it without leaving the page until the server has stored it.
// The form also works without this script, on one page and with no drafts.

const DRAFT_DELAY_MS = 3000;
const TIMEOUT_MS = 20_000;
const DRAFT_FIELDS = ["choice", "emotion", "explanation", "pasted", "step", "edited"];

const byId = id => document.getElementById(id);
const form = byId("task");
const fields = form.elements;
const candidates = [...form.querySelectorAll(".candidate input")];
const storageKey = `draft ${fields.token.value}`;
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

function showProblem(text, canMoveOn = false) {
  byId("problem").hidden = !text;
  byId("problem").firstElementChild.textContent = text;
  byId("move-on").hidden = !canMoveOn;
}

// Drafts. The browser's copy outlives a server that is down. The server's copy serves where the browser may store
// nothing, as in another site's frame.

function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

function restoreDraft() {
  const draft = new URLSearchParams(withStorage(storage => storage.getItem(storageKey)) ?? "");
  if (Number(draft.get("edited")) <= Number(fields.edited.value)) return;
  for (const name of DRAFT_FIELDS) {
    if (fields[name] && draft.has(name)) fields[name].value = draft.get(name);
  }
}

function keepDraft() {
  fields.edited.value = Math.max(Date.now(), Number(fields.edited.value) + 1);
  withStorage(storage => storage.setItem(storageKey, values()));
  byId("draft").textContent = "";
  draftTimer ??= setTimeout(sendDraft, DRAFT_DELAY_MS);
}

async function sendDraft() {
  clearTimeout(draftTimer);
  draftTimer = null;
  const sent = fields.edited.value;
  const reply = await post("draft", {keepalive: true}).catch(() => null);
  if (sending || sent !== fields.edited.value) return;
  byId("draft").textContent = reply?.kept ? "Draft kept" : reply ? "" : "Offline";
  if (!reply) draftTimer ??= setTimeout(sendDraft, DRAFT_DELAY_MS);
  else if (reply.kept === false && byId("problem").hidden) showProblem("This task was answered or skipped in another tab.", true);
}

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
  keepDraft();
  showProblem("");
  showStep();
  scrollTo(0, 0);
  if (picking()) form.querySelector("[name=choice]:checked").focus();
  else focusStart();
}

function enlargeCandidate(position) {
  enlarged = (position + candidates.length) % candidates.length;
  enlarge(pictureOf(candidates[enlarged]), form.querySelector(".given img"));
}

async function send(action) {
  if (sending) return;
  sending = true;
  byId("submit").ariaDisabled = "true";
  const unreachable = {problem: "The server did not answer, so this may not be saved. Your work is still here: please try again."};
  const reply = await post(action, {signal: AbortSignal.timeout(TIMEOUT_MS)}).catch(() => unreachable);
  if (reply.next) {
    withStorage(storage => storage.removeItem(storageKey));
    location.replace(new URL(reply.next, document.baseURI));
    return;
  }
  sending = false;
  byId("submit").ariaDisabled = null;
  showProblem(reply.problem ?? unreachable.problem, [401, 403, 409].includes(reply.status));
}

form.addEventListener("submit", event => {
  event.preventDefault();
  if (event.submitter === byId("skip")) send("skip");
  else if (!picking()) send("answer");
  else if (fields.choice.value) goToStep(2);
  else showProblem("Please pick a painting, or No Image Available.");
});
// The second click of a double click on Continue would land on Submit.
byId("submit").addEventListener("click", event => event.detail > 1 && event.preventDefault());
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

restoreDraft();
showStep();
focusStart();
