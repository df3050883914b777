// Two aids for small screens: a figure opens at full size, and a wide table says that it scrolls.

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
  for (const box of document.querySelectorAll(".pst-scrollable-table-container")) {
    const cue = document.createElement("p");
    cue.className = "scroll-cue";
    cue.textContent = "Scroll the table for more columns →";
    box.before(cue);
    new ResizeObserver(() => {
      cue.hidden = box.scrollWidth <= box.clientWidth + 1;
    }).observe(box);
  }
});
