"""The page itself: one file that holds its own charting library."""

import jinja2
from plotly.offline import get_plotlyjs

from pope_spark.errors import PopeSparkError
from pope_spark.files.drafts import drafted
from pope_spark.files.location import Location
from pope_spark.reports.parts import Section
from pope_spark.version import __version__


def write_page(target: Location, sections: list[Section]) -> None:
    """An earlier page stays in place until the new one is whole."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pope_spark", "reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("report.html").render(sections=sections, plotly=get_plotlyjs(), version=__version__)
    try:
        with drafted(target) as draft, draft.create() as stream:
            stream.write(page.encode())
    except OSError as error:
        raise PopeSparkError(f"{target} could not be written ({error}).") from error
