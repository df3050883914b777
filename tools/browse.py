"""Open every page of the rendered site in Chromium, at a laptop's width and at a phone's.

python tools/browse.py [SITE]    the browser is $CHROMIUM, or else `chromium` on the PATH
"""

import os
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from playwright.sync_api import Page, Route, sync_playwright

if not __package__:  # run as a script
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tools.book import ROOT, check_contents

WIDTHS = (1280, 390)
#: Scrolls each table to its end, and counts those that then lose their row names or had no cue.
CLIPPED_TABLES = """tables => tables.filter(table => {
    const box = table.parentElement;
    if (box.scrollWidth <= box.clientWidth + 1) return false;
    box.scrollLeft = box.scrollWidth;
    const left = element => element.getBoundingClientRect().left;
    const cued = box.previousElementSibling?.matches('.scroll-cue:not([hidden])');
    return !cued || left(table.rows[0].cells[0]) < left(box) - 2;
}).length"""
#: Clicks each figure, and counts those that do not open at a readable width.
SMALL_FIGURES = """pictures => {
    pictures.forEach(picture => picture.click());
    const open = [...document.querySelectorAll('dialog.enlarged[open]')];
    const readable = open.filter(dialog => dialog.querySelector('img').clientWidth >= 800);
    open.reverse().forEach(dialog => dialog.close());
    return pictures.length - readable.length;
}"""
#: Counts the different heights that the page has over eight frames.
HEIGHTS = """async () => {
    const heights = new Set();
    for (let frame = 0; frame < 8; frame++) {
        await new Promise(requestAnimationFrame);
        heights.add(document.documentElement.scrollHeight);
    }
    return heights.size;
}"""


def faults(page: Page, file: Path) -> Iterator[str]:
    page.goto(file.as_uri())
    page.evaluate("window.MathJax?.startup?.promise")
    if count := page.locator("mjx-merror").count():
        yield f"formulas that do not typeset: {count}"
    for link in page.locator(".bd-article a[download]").all():
        if not (file.parent / (target := link.get_attribute("href") or "")).is_file():
            yield f"nothing to download at {target}"
    for width, key in zip(WIDTHS, ("ArrowRight", "ArrowLeft"), strict=True):
        page.set_viewport_size({"width": width, "height": 900})  # typesetting again would be slow
        yield from (f"{fault} at {width} pixels" for fault in layout_faults(page, key))


def layout_faults(page: Page, key: str) -> Iterator[str]:
    if all(page.evaluate(HEIGHTS) > 1 for _ in range(5)):
        yield "the layout does not come to rest"
    if page.evaluate("document.documentElement.scrollWidth > innerWidth"):
        yield "the page is wider than the screen"
    if count := page.locator(".bd-article table").evaluate_all(CLIPPED_TABLES):
        yield f"{count} tables are clipped"
    if count := page.locator(".bd-article img").evaluate_all(SMALL_FIGURES):
        yield f"{count} figures cannot be enlarged"
    for slider in page.locator(".slider").all():
        before = slider.locator("img").get_attribute("src")
        slider.locator("input").press(key)
        if slider.locator("img").get_attribute("src") == before:
            yield "a slider does not move its figure"


def main(site: Path) -> None:
    chromium = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    if not chromium:
        sys.exit("error: install Chromium, or set CHROMIUM to its path")
    pages, found = check_contents(), []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": WIDTHS[0], "height": 900})

        def refuse(route: Route) -> None:
            found.append(f"{page.url}: remote request: {route.request.url}")
            route.abort()

        page.route(re.compile("^(?!file:)"), refuse)
        page.on("pageerror", lambda error: found.append(f"{page.url}: script error: {error}"))
        for name in pages:
            found.extend(f"{name}: {one}" for one in faults(page, site.resolve() / f"{name}.html"))
    if found:
        sys.exit("\n".join(found))
    print(f"{len(pages)} pages are sound at {WIDTHS[0]} and {WIDTHS[1]} pixels")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else ROOT / "_build" / "html")
