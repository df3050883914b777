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

WIDTHS, HEIGHT = (1280, 390), 720
#: On a phone, the most screens in a chapter, and the most formulas in the book that may scroll.
MOST_SCREENS, MOST_SCROLLING = 32, 3
#: Lists the formulas that do not fit: each one's number, and whether a cue says that it scrolls.
WIDE_FORMULAS = """formulas => formulas.flatMap(box => {
    const formula = box.querySelector('mjx-container');
    if (![box, formula].some(one => one && one.scrollWidth > one.clientWidth + 1)) return [];
    const cued = box.previousElementSibling?.matches('.scroll-cue:not([hidden])');
    return [[box.querySelector('.eqno')?.firstChild.textContent ?? 'with no number', !!cued]];
})"""
#: Lists the texts whose contrast with their background is below 3 to 1, as WCAG measures it.
UNREADABLE = """article => {
    const rgba = colour => colour.match(/[\\d.]+/g).map(Number);
    const light = colour => [0.2126, 0.7152, 0.0722].reduce(
        (sum, weight, k) => sum + weight * ((colour[k] / 255 + 0.055) / 1.055) ** 2.4, 0.05);
    const behind = element => {
        const colour = element ? rgba(getComputedStyle(element).backgroundColor) : [255, 255, 255];
        return (colour[3] ?? 1) > 0.5 ? colour : behind(element.parentElement);
    };
    const hasText = one => [...one.childNodes].some(n => n.nodeType == 3 && n.data.trim());
    return [...article.querySelectorAll(':not(svg *, style, .math *)')].filter(one => {
        if (!hasText(one) || !one.checkVisibility({visibilityProperty: true})) return false;
        const ratio = light(rgba(getComputedStyle(one).color)) / light(behind(one));
        return Math.max(ratio, 1 / ratio) < 3;
    }).map(one => one.textContent.trim().slice(0, 30));
}"""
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


def faults(page: Page, file: Path, scrolling: list[str] | None = None) -> Iterator[str]:
    """Yield what is wrong with a page. Formulas that scroll on a phone join ``scrolling``."""
    page.goto(file.as_uri())
    page.evaluate("window.MathJax?.startup?.promise")
    if count := page.locator("mjx-merror").count():
        yield f"formulas that do not typeset: {count}"
    for link in page.locator(".bd-article a[download]").all():
        if not (file.parent / (target := link.get_attribute("href") or "")).is_file():
            yield f"nothing to download at {target}"
    for width, key in zip(WIDTHS, ("ArrowRight", "ArrowLeft"), strict=True):
        page.set_viewport_size({"width": width, "height": HEIGHT})  # no new typesetting
        yield from (f"{fault} at {width} pixels" for fault in layout_faults(page, key))
    if scrolling is not None:
        wide = page.locator(".bd-article div.math").evaluate_all(WIDE_FORMULAS)
        scrolling += [f"{file.stem} {number}" for number, _ in wide]
    screens = page.evaluate("document.documentElement.scrollHeight") / HEIGHT
    if file.parent.name == "notebooks" and screens > MOST_SCREENS:
        yield f"it is {screens:.1f} screens long on a phone"
    page.add_style_tag(content="* { transition: none !important; }")
    page.evaluate("document.documentElement.dataset.theme = 'dark'")
    if texts := page.locator(".bd-article").evaluate(UNREADABLE):
        yield f"{len(texts)} texts cannot be read in the dark theme, such as {texts[0]!r}"


def layout_faults(page: Page, key: str) -> Iterator[str]:
    if all(page.evaluate(HEIGHTS) > 1 for _ in range(5)):
        yield "the layout does not come to rest"
    if page.evaluate("document.documentElement.scrollWidth > innerWidth"):
        yield "the page is wider than the screen"
    if count := page.locator(".bd-article table").evaluate_all(CLIPPED_TABLES):
        yield f"{count} tables are clipped"
    for number, is_cued in page.locator(".bd-article div.math").evaluate_all(WIDE_FORMULAS):
        if not is_cued:
            yield f"the formula {number} is cut off"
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
    pages, found, scrolling = check_contents(), [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": WIDTHS[0], "height": HEIGHT})

        def refuse(route: Route) -> None:
            found.append(f"{page.url}: remote request: {route.request.url}")
            route.abort()

        page.route(re.compile("^(?!file:)"), refuse)
        page.on("pageerror", lambda error: found.append(f"{page.url}: script error: {error}"))
        for name in pages:
            file = site.resolve() / f"{name}.html"
            found.extend(f"{name}: {one}" for one in faults(page, file, scrolling))
    if len(scrolling) > MOST_SCROLLING:
        found.append(f"too many formulas scroll on a phone: {', '.join(scrolling)}")
    if found:
        sys.exit("\n".join(found))
    print(f"{len(pages)} pages are sound at {WIDTHS[0]} and {WIDTHS[1]} pixels")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else ROOT / "_build" / "html")
