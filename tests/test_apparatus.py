"""The site numbers and links what the notebooks write as plain text, and knows its address."""

import base64
import io
import re

import nbformat
import pytest
import yaml
from bs4 import BeautifulSoup
from jupyter_book.config import get_final_config
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output
from sphinx.application import Sphinx
from sphinx.util.docutils import docutils_namespace

from tools import book

TEXT = r"""# Trial

$$
a = b \tag{4.1}
$$

See Equation
4.1, not `Equation 4.1`, the paper's Eq. 9, Chen et
al. (2020), Chen et al. (2021) and (Parzen, 1962). Equation 4.2 is from Smith and Jones (1999).
"""


def build(root, url):
    """Render a chapter and the setup page with the book's own configuration."""
    picture = base64.b64encode((book.ROOT / "book" / "headline.png").read_bytes()).decode()
    outputs = [{"image/png": picture}, {"text/markdown": "What it shows."}]
    figure = new_code_cell("draw()", outputs=[new_output("display_data", data) for data in outputs])
    figure.metadata["mystnb"] = {"image": {"alt": "A <b> caption."}}
    cells = [new_markdown_cell(TEXT), figure]
    chapter = new_notebook(cells=cells, metadata={"kernelspec": book.KERNEL})
    nbformat.write(chapter, root / "04_trial.ipynb")
    for name in ("setup.md", "bibliography.md", "refs.bib"):
        (root / name).write_bytes((book.ROOT / "book" / name).read_bytes())
    (root / "_toc.yml").write_text("root: setup\nentries: [{file: 04_trial}, {file: bibliography}]")
    settings = yaml.safe_load((book.ROOT / "_config.yml").read_text("utf-8"))
    settings["repository"]["url"], settings["bibtex_bibfiles"] = url, ["refs.bib"]
    settings["sphinx"]["config"]["extensions"].remove("sphinx-mathjax-offline")  # slow to copy
    config, _ = get_final_config(user_yaml=settings, cli_config={"latex_individualpages": False})
    config["external_toc_path"] = str(root / "_toc.yml")
    out, warnings = root / "_build" / "html", io.StringIO()
    with docutils_namespace():
        Sphinx(root, None, out, root / "_build" / "trees", "html", config, None, warnings).build()
    pages = {
        path.stem: BeautifulSoup(path.read_bytes(), "html.parser") for path in out.glob("*.html")
    }
    return pages, warnings.getvalue()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return build(tmp_path_factory.mktemp("site"), "")


def test_mentions_link_to_their_equation_and_their_work(site):
    pages, warnings = site
    links = pages["04_trial"].select("article p a")
    equation, *cited = (link["href"].partition("#")[2] for link in links)
    formula = pages["04_trial"].find(id=equation).text
    assert "(4.1)" in formula and "a = b" in formula and "tag" not in formula
    titles = ["simple framework", "intriguing properties", "probability density"]
    for anchor, title in zip(cited, titles, strict=True):
        assert title in pages["bibliography"].find(id=anchor).text.lower()
    unlinked = re.findall("nothing to link '(.*)' to", warnings)
    assert unlinked == ["Equation 4.2", "Smith and Jones (1999)"]


def test_a_caption_stands_between_its_figure_and_the_next_output(site):
    caption = site[0]["04_trial"].select_one("img + .figure-caption")
    assert caption.text == "Figure 4.1. A <b> caption."
    assert caption.find_next("p").text == "What it shows."


def test_the_address_brings_the_clone_command_and_the_colab_button(site, tmp_path):
    without, with_it = site[0], build(tmp_path, "https://github.com/example/book")[0]
    assert not re.search(r"git clone|\{\{|rocket", without["setup"].article.text)
    assert not without["04_trial"].select("a[href*='colab.research'], a[href*='github.com']")
    assert "git clone https://github.com/example/book" in with_it["setup"].article.text
    assert with_it["04_trial"].select("a[href*='colab.research.google.com/github/example/book/']")


@pytest.mark.parametrize("path", book.chapters(), ids=lambda path: path.stem)
def test_a_chapter_numbers_its_equations_in_order_and_has_one_figure_a_cell(path):
    cells = book.read(path).cells
    text = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
    formulas = re.findall(r"(?s)\$\$(.*?)\$\$", text.partition("## Exercises")[0])
    chapter = path.name.partition("_")[0].lstrip("0")
    for number, formula in enumerate(formulas, 1):
        assert rf"\tag{{{chapter}.{number}}}" in formula
    for cell in cells:
        assert sum("image/png" in o.get("data", {}) for o in cell.get("outputs", [])) <= 1
