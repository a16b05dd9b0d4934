// For every page: where the focus starts, and the dialog that enlarges a picture.

const zoom = document.getElementById("zoom");

function enlarge(image, beside = null) {
  Object.assign(zoom.querySelector("#zoom-main img"), {src: image.src, alt: image.alt});
  zoom.querySelector("#zoom-main figcaption").textContent = image.alt;
  zoom.querySelector("#zoom-beside").hidden = !beside;
  if (beside) zoom.querySelector("#zoom-beside img").src = beside.src;
  for (const button of zoom.querySelectorAll("button:not(#zoom-close)")) button.hidden = !beside;
  if (!zoom.open) zoom.showModal();
}

function focusStart() {
  if (document.querySelector("[autofocus]")) return;
  const places = [...document.querySelectorAll("#problem"), ...document.querySelectorAll("h1[tabindex]")];
  places.find(place => place.offsetParent)?.focus({preventScroll: true});
}

document.addEventListener("click", event => {
  const link = event.target.closest("[data-zoom]");
  if (link) {
    event.preventDefault();
    enlarge(link.querySelector("img"));
  }
});
for (const control of document.querySelectorAll("[data-scripted]")) control.hidden = false;
focusStart();
