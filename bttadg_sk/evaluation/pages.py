"""Rendering figures and templates to self-contained HTML reports."""

import base64
import io
from collections.abc import Callable, Iterable
from importlib import metadata
from pathlib import Path

import jinja2
import matplotlib.pyplot as plt
from matplotlib.figure import Figure

from bttadg_sk import __version__
from bttadg_sk._utils.files import open_atomic

_EMPTY_SVG_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))


def render_figure(caption: str, plot: Callable[[], Figure]) -> dict[str, str]:
    """Return the template's ``caption``, and the base64 ``svg`` if plotting succeeds."""
    try:
        figure = plot()
    except ValueError as error:
        # For example, topomaps fail without electrode positions.
        return {"caption": f"{caption} Not drawn: {error}"}
    # An SVG in an img element can't run scripts, whatever names it contains.
    buffer = io.BytesIO()
    with plt.rc_context({"svg.fonttype": "path"}):
        figure.savefig(buffer, format="svg", dpi=300, metadata=_EMPTY_SVG_METADATA)
    plt.close(figure)
    return {"caption": caption, "svg": base64.b64encode(buffer.getvalue()).decode()}


def write_page(
    path: Path, template: str, libraries: Iterable[str], **variables: object
) -> None:
    """Fill a template of this package, with the versions of ``libraries``."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("bttadg_sk.evaluation", "."), autoescape=True
    )
    versions = {name: metadata.version(name) for name in libraries}
    page = environment.get_template(template).render(
        versions={"bttadg_sk": __version__} | versions, **variables
    )
    with open_atomic(path) as file:
        file.write(page.encode(errors="replace"))
