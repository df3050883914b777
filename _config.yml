title: Fairness Meets Attention
author: the Fairness Meets Attention contributors
copyright: "2026"
only_build_toc_files: true
exclude_patterns: [".*", "**/.*", _build, build, runs, student, figures]

repository:
  url: ""  # the public address; with it, the site shows the clone command and the Colab buttons
  branch: main

execute:
  execute_notebooks: "off"  # tools/book.py executes the chapters, and stores their outputs

bibtex_bibfiles: [book/refs.bib]

parse:
  myst_enable_extensions: [colon_fence, dollarmath, substitution]

sphinx:
  local_extensions: {tools.address: ., tools.apparatus: .}
  config:
    extensions:  # Jupyter Book's own list has sphinx_thebe, whose script fails on every page
      - jupyter_book
      - myst_nb
      - sphinx_book_theme
      - sphinx_comments
      - sphinx_copybutton
      - sphinx_design
      - sphinx_external_toc
      - sphinx_togglebutton
      - sphinxcontrib.bibtex
      - sphinx.ext.autodoc
      - sphinx.ext.napoleon
      - sphinx.ext.viewcode
      - sphinx-mathjax-offline
      - tools.address
      - tools.apparatus
    autodoc_member_order: bysource
    autodoc_typehints: none
    autodoc_inherit_docstrings: false
    napoleon_use_ivar: true
    nitpick_ignore_regex:
      - ["py:class", "(torch|numpy|pandas|pathlib)\\..*"]  # linking these needs a network
      - ["py:class", ".*\\.(Stream|ErasingNetwork|Choice|Fingerprint|Moments)"]  # internal
    bibtex_reference_style: author_year
    math_numfig: false  # the notebooks number their own equations
    myst_heading_anchors: 3
    nb_render_markdown_format: myst
    nb_merge_streams: true
    nb_code_prompt_show: Show {type}
    nb_code_prompt_hide: Hide {type}
    html_static_path: [book/static]
    html_css_files: [book.css]
    html_js_files: [book.js]
