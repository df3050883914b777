// A figure opens at full size, what is too wide says that it scrolls, and exercises offer their notebook.

function enlarge(picture) {
  const dialog = document.createElement("dialog");
  const close = Object.assign(document.createElement("button"), { textContent: "Close" });
  const copy = Object.assign(new Image(), { src: picture.src, alt: picture.alt });
  dialog.className = "enlarged";
  dialog.append(close, copy);
  dialog.onclick = () => dialog.close();
  dialog.onclose = () => dialog.remove();
  document.body.append(dialog);
  dialog.showModal();
}

function cueScrolling(box, content, text, before = box) {
  const cue = Object.assign(document.createElement("p"), { className: "scroll-cue", textContent: text });
  before.before(cue);
  const watcher = new ResizeObserver(() => {
    cue.hidden = box.scrollWidth <= box.clientWidth + 1;
  });
  watcher.observe(box);
  watcher.observe(content); // a table widens when its formulas are typeset
}

addEventListener("load", () => {
  for (const picture of document.querySelectorAll(".bd-article img")) {
    picture.tabIndex = 0;
    picture.onclick = picture.onkeydown = (event) => {
      if (event.type === "keydown" && event.key !== "Enter") return;
      event.preventDefault();
      enlarge(picture);
    };
  }
  for (const table of document.querySelectorAll(".bd-article table")) {
    cueScrolling(table.parentElement, table, "Scroll the table for more columns →");
  }
  Promise.resolve(window.MathJax?.startup?.promise).then(() => {
    for (const formula of document.querySelectorAll(".bd-article div.math mjx-container")) {
      cueScrolling(formula, formula, "Scroll for the rest of the formula →", formula.closest("div.math"));
    }
    if (!location.hash) document.querySelector("span.highlighted")?.scrollIntoView({ block: "center" });
  });
  if (typeof Search !== "undefined") {
    const textOf = Search.htmlToText; // a result's excerpt should be prose, without LaTeX or code
    Search.htmlToText = (html, anchor) => {
      const page = new DOMParser().parseFromString(html, "text/html");
      for (const part of page.querySelectorAll(".math")) part.replaceWith("…");
      for (const part of page.querySelectorAll(".cell_input, details.hide, .onlyprint")) part.remove();
      return textOf(page.body.innerHTML, anchor);
    };
  }
  const chapter = location.pathname.match(/notebooks\/(\d\db?_\w+)/)?.[1];
  document.querySelector("#exercises > h2")?.insertAdjacentHTML(
    "afterend",
    `<p>To work on these, <a href="../student/${chapter}_student.ipynb" download>download the
    student notebook</a>, which has blanks in place of the solutions. Put it in the book's
    <code>notebooks</code> folder, or <a href="../book/setup.html#colab">run it on Colab</a>.</p>`,
  );
});
