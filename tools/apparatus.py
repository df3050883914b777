r"""A Sphinx extension that numbers and links what the notebooks write as plain Markdown.

A formula's ``\tag{4.2}`` becomes its number, and the words "Equation 4.2" link to it. A figure gets
a number, and its alt text as a caption. "Chen et al., 2020" links to the bibliography. A mention
that leads nowhere is a warning, which fails the build.
"""

import codecs
import re
from collections.abc import Callable
from itertools import groupby

import latexcodec  # noqa: F401 (registers "ulatex")
from docutils import nodes
from pybtex.database import Entry
from sphinx.application import Sphinx
from sphinx.util import logging

TAG = re.compile(r"\s*\\tag\{(\d+b?\.\d+)\}")
EQUATION = r"Equations?\s+(\d+b?\.\d+)"
YEAR = r"(?:['’]s)?(?:,\s+(\d{4})\b|\s+\((\d{4})\))"
SEVERAL_AUTHORS = r"[A-Z]\w+\s+(?:et\s+al\.|and\s+[A-Z]\w+)"
UNLINKED = (nodes.reference, nodes.literal, nodes.FixedTextElement, nodes.math, nodes.title)


def number_equations(app: Sphinx, doctree: nodes.document) -> None:
    for formula in list(doctree.findall(nodes.math_block)):
        if found := TAG.search(text := formula.astext()):
            formula[:] = [nodes.Text(TAG.sub("", text))]
            formula["number"], formula["ids"] = found[1], [equation_id(found[1])]
            vars(app.env).setdefault("equation_pages", {})[found[1]] = app.env.docname


def equation_id(number: str) -> str:
    return f"equation-{number.replace('.', '-')}"


def caption_figures(app: Sphinx, doctree: nodes.document) -> None:
    cells = doctree.findall(lambda node: isinstance(node, nodes.container) and bool(alt_text(node)))
    for number, cell in enumerate(list(cells), 1):
        chapter = app.env.docname.split("/")[-1].partition("_")[0].lstrip("0")
        label = f"{chapter}.{number}"
        caption = nodes.paragraph(classes=["figure-caption"])
        caption["ids"].append(f"figure-{label.replace('.', '-')}")
        caption += [nodes.strong(text=f"Figure {label}. "), nodes.Text(alt_text(cell))]
        picture = next(cell.findall(nodes.image))
        while picture.parent.get("nb_element") != "cell_code_output":
            picture = picture.parent
        picture.parent.insert(picture.parent.index(picture) + 1, caption)


def alt_text(cell: nodes.container) -> str:
    return cell.get("cell_metadata", {}).get("mystnb", {}).get("image", {}).get("alt", "")


def cited_as(entry: Entry) -> list[str]:
    """Return the ways in which a sentence names a work's authors."""
    surnames = (person.last_names[-1] for person in entry.persons["author"])
    names = [re.sub("[{}]", "", codecs.decode(name, "ulatex")) for name in surnames]
    in_full = " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
    return [in_full, f"{names[0]} et al."] if len(names) > 2 else [in_full]


def link_mentions(app: Sphinx, doctree: nodes.document, page: str) -> None:
    domain, works = app.env.get_domain("cite"), {}
    for citation in domain.citations:
        entry = domain.bibdata.data.entries[citation.key]
        target = citation.bibliography_key.docname, citation.citation_id
        works |= {(authors, entry.fields["year"]): target for authors in cited_as(entry)}
    known = sorted({re.escape(authors).replace(r"\ ", r"\s+") for authors, _ in works}, key=len)

    def link(mention: re.Match[str], target: tuple[str | None, str] | None) -> nodes.Node:
        if not (target and target[0]):
            logging.getLogger(__name__).warning("nothing to link %r to", mention[0], location=page)
            return nodes.Text(mention[0])
        address = f"{app.builder.get_relative_uri(page, target[0])}#{target[1]}"
        return nodes.reference(text=mention[0], refuri=address, internal=True)

    pages = getattr(app.env, "equation_pages", {})
    replace(doctree, EQUATION, lambda m: link(m, (pages.get(m[1]), equation_id(m[1]))))
    citation = rf"\b({'|'.join([*reversed(known), SEVERAL_AUTHORS])}){YEAR}"
    replace(doctree, citation, lambda m: link(m, works.get((" ".join(m[1].split()), m[2] or m[3]))))


def replace(node: nodes.Element, pattern: str, by: Callable[[re.Match[str]], nodes.Node]) -> None:
    """Replace each match in the running text under ``node``, even across a line break."""
    if isinstance(node, (*UNLINKED, nodes.citation)):
        return
    children: list[nodes.Node] = []
    for is_text, run in groupby(node.children, lambda child: isinstance(child, nodes.Text)):
        if not is_text:
            children += (elements := list(run))
            for element in elements:
                replace(element, pattern, by)
            continue
        text, done = "".join(run), 0
        for found in re.finditer(pattern, text):
            children += [nodes.Text(text[done : found.start()]), by(found)]
            done = found.end()
        children.append(nodes.Text(text[done:]))
    node[:] = children


def setup(app: Sphinx) -> None:
    app.connect("doctree-read", number_equations)
    app.connect("doctree-read", caption_figures)
    app.connect("doctree-resolved", link_mentions)
