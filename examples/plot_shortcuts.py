"""Chart the results of `pope-spark audit --annotations ... --json`. Arguments: the HTML to write, then the results."""

import json
import sys
from pathlib import Path

import plotly.graph_objects as go

output, *results = sys.argv[1:]
audits = {
    f"{Path(path).stem}<br>{strategy}": audit
    for path in results
    for strategy, audit in json.loads(Path(path).read_text())["strategies"].items()
}

figure = go.Figure(layout={"template": "simple_white", "legend": {"orientation": "h", "y": 1.12}, "margin": {"t": 40}})
for field, name, colour in (
    ("name_only_ceiling", "From the name alone", "#4477aa"),
    ("context_only_accuracy", "From the name and the other objects", "#ee7733"),
):
    values = [audit[field] for audit in audits.values()]
    figure.add_bar(
        x=list(audits), y=values, name=name, marker_color=colour, texttemplate="%{y:.1%}", textposition="outside"
    )
figure.add_hline(
    0.5, line_dash="dot", line_width=1, opacity=1, layer="below", annotation_text="chance", annotation_position="right"
)
figure.update_yaxes(title="Accuracy without looking", range=[0, 1], tickformat=".0%")
figure.write_html(output, config={"displayModeBar": False})
