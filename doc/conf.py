import warnings

import bttadg_sk

# Deprecations inside MOABB and MNE are nothing that an example's reader can act on.
warnings.filterwarnings("ignore", message=".*deprecated", module="moabb|mne")

project = "bttadg_sk"
author = "The bttadg_sk developers"
copyright = f"2027, {author}"
release = bttadg_sk.__version__

extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "_templates"]
templates_path = ["_templates"]
html_theme = "pydata_sphinx_theme"
html_title = project
html_theme_options = {"header_links_before_dropdown": 8}
html_sidebars = {"[!ag]*": []}
myst_heading_anchors = 3
myst_enable_extensions = ["dollarmath"]
autodoc_typehints = "none"
numpydoc_show_class_members = False
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "auto_examples",
    "within_subsection_order": "FileNameSortKey",
    "capture_repr": (),
    "download_all_examples": False,
}


def skip_inherited(app, what, name, obj, skip, options):
    """Leave scikit-learn's own methods, and the ones it generates, to its docs."""
    foreign = not (getattr(obj, "__module__", None) or "").startswith("bttadg_sk")
    return skip or foreign or name.endswith("_request")


def setup(app):
    app.connect("autodoc-skip-member", skip_inherited)
