"""A Sphinx extension for what needs the project's address, ``repository.url`` in _config.yml."""

from sphinx.application import Sphinx
from sphinx.config import Config

CLONE = """\
Or clone the repository:

```sh
git clone {url} fare-book
cd fare-book
```"""
COLAB = """\
**The short way:** press the rocket button at the top of a chapter, and run these two lines in a new
first cell. The steps below do the same from downloaded files.

```text
!git clone -q {url} /content/fare-book; pip install -q /content/fare-book
%cd /content/fare-book/notebooks
```"""


def use_address(app: Sphinx, config: Config) -> None:
    """Fill ``{{ clone }}`` and ``{{ colab }}``, and add the buttons, if there is an address."""
    theme = config.html_theme_options
    url = theme.get("repository_url")
    on_github = bool(url) and url.startswith("https://github.com/")  # Colab opens nothing else
    config.myst_substitutions = {
        "clone": CLONE.format(url=url) if url else "",
        "colab": COLAB.format(url=url) if on_github else "",
    }
    theme["use_repository_button"] = on_github
    if on_github:
        theme["launch_buttons"] = {"colab_url": "https://colab.research.google.com"}


def setup(app: Sphinx) -> None:
    app.connect("config-inited", use_address)
