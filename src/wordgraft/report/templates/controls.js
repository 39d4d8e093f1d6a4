for (const select of document.querySelectorAll("section:has(.panel) select")) {
  const panels = select.closest("section").querySelectorAll(".panel");
  select.addEventListener("change", () => {
    panels.forEach((panel, index) => {
      panel.classList.toggle("inactive", index !== select.selectedIndex);
    });
  });
}

const wordSelect = document.getElementById("mapped");
const dots = document.querySelectorAll(".map .dot");

function selectWord(word) {
  dots.forEach((dot) => dot.classList.toggle("selected", dot.dataset.word === word));
}

wordSelect?.addEventListener("change", () => selectWord(wordSelect.value));
for (const dot of dots) {
  // Touch input also fires pointerover.
  dot.addEventListener("pointerover", () => {
    wordSelect.value = dot.dataset.word;
    selectWord(dot.dataset.word);
  });
}

// The rest of a long list is in a template, which the browser does not lay out until it is shown.
for (const button of document.querySelectorAll(".show-all")) {
  button.addEventListener("click", () => {
    const template = button.parentElement.querySelector("template");
    const list = template.closest("[tabindex]");
    template.replaceWith(template.content);
    list.classList.add("expanded");
    list.focus({ preventScroll: true });
    button.remove();
  });
}
