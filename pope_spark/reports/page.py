"""Write a self-contained HTML page."""

import html
import re
from collections.abc import Mapping

import jinja2

from pope_spark.errors import InputError, PopeSparkError
from pope_spark.files.atomic_write import atomic_write
from pope_spark.files.location import Location
from pope_spark.options.kinds import PathLike
from pope_spark.reports.parts import Section
from pope_spark.version import __version__

#: Every release's pages have this policy and one of these titles, within their first bytes.
_OUR_HEAD = re.compile(rb"""content="default-src 'none';[^>]*>\s*<title>(POPE report|Review of labels)</title>""")
_HEAD_BYTES = 1024


def html_file(output: PathLike) -> Location:
    """Parse `--output`, and raise InputError unless it names an HTML file that is new, empty or a page of ours."""
    target = Location.parse(output)
    if target.is_dir() or not target.name.lower().endswith((".html", ".htm")):
        raise InputError(f"--output must name an HTML file, such as report.html, not {target}.")
    if target.exists() and target.size():
        with target.open_input() as file:
            if not _OUR_HEAD.search(file.read(_HEAD_BYTES)):
                raise InputError(
                    f"{target} is not a page that pope-spark wrote, so it is not replaced.\n"
                    "Choose another --output, or delete that file."
                )
    return target


def render_report(sections: list[Section], thumbnails: Mapping[str, str | None]) -> str:
    """Return a report that works offline. plotly.js is large, and is embedded only if a chart needs it."""
    from plotly.offline import get_plotlyjs

    has_chart = any(panel.chart for section in sections for topic in section.topics for panel in topic.panels)
    plotly = get_plotlyjs() if has_chart else ""
    return render("report.html", sections=sections, thumbnails=list(thumbnails.items()), plotly=plotly)


def render(template: str, **content: object) -> str:
    """Render a template of this package with `content`, which is escaped."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pope_spark", "reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(template).render(**content, version=__version__)


def in_frame(page: str) -> str:
    """Return HTML that shows the page inside another, such as a notebook, and keeps its styles and scripts apart."""
    attributes = 'title="POPE report" sandbox="allow-scripts" style="width: 100%; height: 720px; border: 0"'
    return f'<iframe {attributes} srcdoc="{html.escape(page)}"></iframe>'


def write_page(target: Location, page: str) -> None:
    """Write the page atomically."""
    try:
        with atomic_write(target) as temporary, temporary.create() as stream:
            stream.write(page.encode())
    except OSError as error:
        raise PopeSparkError(f"{target} could not be written ({error}).") from error
