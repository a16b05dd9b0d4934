// The dashboard keeps itself up to date, a form is sent once, and leaving a page does not drop its edits unasked.

const REFRESH_MS = 10_000;
const figures = document.getElementById("figures");

async function refresh() {
  if (!document.hidden) {
    const request = {redirect: "error", signal: AbortSignal.timeout(3 * REFRESH_MS)};
    const reply = await fetch("review/figures", request).catch(() => null);
    const fresh = reply?.ok && await reply.text().catch(() => null);
    if (fresh) {
      const controls = () => [...figures.querySelectorAll("a, button, h1")];
      const focused = controls().indexOf(document.activeElement);
      figures.innerHTML = fresh;
      controls()[focused]?.focus({preventScroll: true});
    }
    document.getElementById("outdated").hidden = Boolean(fresh);
  }
  setTimeout(refresh, REFRESH_MS);
}

if (figures) setTimeout(refresh, REFRESH_MS);

document.getElementById("approve-rest")?.addEventListener("click", () => {
  for (const pending of document.querySelectorAll(".verdict [value=pending]:checked")) {
    pending.closest(".verdict").querySelector("[type=radio][value=approved]").checked = true;
  }
});

// The second click of a double click would send a form again, or press whatever the next page has in that place.
document.addEventListener("click", event => event.detail > 1 && event.target.closest("button") && event.preventDefault());

const edited = document.querySelector("form[data-edits]");
if (edited) {
  const values = () => new URLSearchParams(new FormData(edited)).toString();
  const saved = edited.dataset.edits === "unsaved" ? null : values();
  let sending = false;
  edited.addEventListener("submit", () => sending = true);
  addEventListener("beforeunload", event => {
    if (!sending && values() !== saved) event.preventDefault();
    sending = false;
  });
}
