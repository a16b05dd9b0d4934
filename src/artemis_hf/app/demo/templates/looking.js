// Lights up, on the large picture, where the model looked for a word.

function light(word) {
  view.querySelector(".lit")?.classList.remove("lit");
  const shade = find("shade");
  if (!shade) return;
  word?.classList.add("lit");
  const picture = word?.dataset.shade; // empty where it looked everywhere
  if (picture) shade.src = picture;
  shade.classList.toggle("on", Boolean(picture));
  const where = picture ? "Where it looked" : "It looked everywhere";
  find("looked").textContent = word ? where + " for “" + word.textContent + "”" : "";
}

// A tap sends this too, and its word stays lit until the next tap.
element.addEventListener("pointerover", (event) => {
  const word = event.target.closest("[data-shade]");
  const betweenWords = event.target.matches(".sentence");
  if (word || (event.pointerType === "mouse" && !betweenWords)) light(word);
});
element.addEventListener("click", (event) => light(event.target.closest("[data-shade]")));

// A sentence is one stop for the Tab key, and the arrow keys walk through its words.
element.addEventListener("focusin", (event) => {
  if (event.target.matches(":focus-visible")) {
    light(event.target.matches(".sentence") ? event.target.querySelector("[data-shade]") : null);
  }
});
element.addEventListener("keydown", (event) => {
  if (event.key === "Escape") light(null);
  const step = { ArrowRight: 1, ArrowLeft: -1 }[event.key];
  if (!step || event.altKey || !event.target.matches(".sentence")) return;
  event.preventDefault();
  const words = [...event.target.querySelectorAll("[data-shade]")];
  const forwards = event.target.matches(":dir(rtl)") ? -step : step;
  light(words.at((words.findIndex((word) => word.matches(".lit")) + forwards) % words.length));
});
