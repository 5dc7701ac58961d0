"""Sphinx settings for the manual. `make docs` builds it in build/docs, without the network."""

import re

import nearkin

project = "nearkin"
release = nearkin.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "numpydoc"]
templates_path = ["_templates"]
exclude_patterns = ["_templates"]

# The pages are also read on GitHub, so links to headings use GitHub's anchors.
myst_heading_anchors = 4
smartquotes = False  # it would turn the two hyphens of a flag into a dash

# The API reference follows each module's __all__, whose names are imported from submodules.
autosummary_ignore_module_all = False
autosummary_imported_members = True
autodoc_typehints = "none"  # the docstrings give the types
default_role = "code"
numpydoc_show_class_members = False  # the class template lists the methods
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"nearkin {release}"
html_show_copyright = False
html_copy_source = False
html_static_path = ["_static"]
html_css_files = ["manual.css"]


def simplify_scikit_learn(app, what, name, member, options, lines):
    """Turn the links and formulas in docstrings from scikit-learn into plain text.

    The links lead to pages that this manual lacks, and a formula would load MathJax from the web.
    """
    if (getattr(member, "__module__", None) or "").startswith("sklearn."):
        text = "\n".join(lines).replace(":math:`", ":code:`")
        text = re.sub(r":ref:`([^`]+?)\s*<[^`]+>`", r"\1", text)
        lines[:] = re.sub(r":ref:`[^`]+`", "scikit-learn's documentation", text).split("\n")


def escape_shapes(app, what, name, member, options, lines):
    """Keep a shape such as `(n_features_in_,)` from being read as a link, for its underscore."""
    lines[:] = [re.sub(r"(?<=of shape \()(\w+)_\b", r"\1\\_", line) for line in lines]


def setup(app):
    app.connect("autodoc-process-docstring", escape_shapes)
    app.connect("autodoc-process-docstring", simplify_scikit_learn)
