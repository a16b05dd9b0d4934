// The dashboard keeps itself up to date, and a page of answers can be approved in one go.

const REFRESH_MS = 10_000;
const figures = document.getElementById("figures");

async function refresh() {
  if (!document.hidden && !figures.contains(document.activeElement)) {
    const reply = await fetch("review/figures", {redirect: "error"}).catch(() => null);
    const fresh = reply?.ok && await reply.text().catch(() => null);
    if (fresh) figures.innerHTML = fresh;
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
