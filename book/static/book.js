// A figure opens at full size, a wide table says that it scrolls, and exercises offer their notebook.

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

addEventListener("DOMContentLoaded", () => {
  for (const picture of document.querySelectorAll(".bd-article img")) {
    picture.tabIndex = 0;
    picture.onclick = picture.onkeydown = (event) => {
      if (event.type === "keydown" && event.key !== "Enter") return;
      event.preventDefault();
      enlarge(picture);
    };
  }
  for (const table of document.querySelectorAll(".bd-article table")) {
    const box = table.parentElement;
    const cue = document.createElement("p");
    cue.className = "scroll-cue";
    cue.textContent = "Scroll the table for more columns →";
    box.before(cue);
    const watcher = new ResizeObserver(() => {
      cue.hidden = box.scrollWidth <= box.clientWidth + 1;
    });
    watcher.observe(box);
    watcher.observe(table); // it widens when its formulas are typeset
  }
  if (typeof Search !== "undefined") {
    const textOf = Search.htmlToText; // a result's excerpt should be prose, without LaTeX or code
    Search.htmlToText = (html, anchor) => {
      const page = new DOMParser().parseFromString(html, "text/html");
      for (const part of page.querySelectorAll(".math")) part.replaceWith("…");
      for (const part of page.querySelectorAll(".cell_input, details.hide, .onlyprint")) part.remove();
      return textOf(page.body.innerHTML, anchor);
    };
  }
  const chapter = location.pathname.match(/notebooks\/(\d\d_\w+)/)?.[1];
  document.querySelector("#exercises > h2")?.insertAdjacentHTML(
    "afterend",
    `<p>To work on these, <a href="../student/${chapter}.ipynb" download>download the student
    notebook</a>, which has blanks in place of the solutions. Put it in the book's
    <code>notebooks</code> folder, or <a href="../book/setup.html#colab">run it on Colab</a>.</p>`,
  );
});
