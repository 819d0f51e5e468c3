"""Renders the report's charts as static SVG.

Each fits a phone at its natural size, since a chart that is scaled down has illegible text.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import altair as alt
import vl_convert
from markupsafe import Markup

from fmn.model.metadata import Training
from fmn_schemas.evaluation import SYSTEM_NAME, Scores

BLUE, GREY, ORANGE, BLACK = "#2563c9", "#aab3c0", "#d9822b", "#1d2633"
CHART_WIDTH, FONT_SIZE = 320, 13
_VALUE_WIDTH, _LINE_HEIGHT, _BAR_HEIGHT, _GROUP_GAP = 56, 16, 12, 8

_CONFIG = {
    "font": "sans-serif",
    "background": "transparent",
    "padding": 0,
    "view": {"stroke": None},
    "text": {"fontSize": FONT_SIZE, "color": BLACK, "align": "left"},
    "axis": {
        "labelFontSize": FONT_SIZE,
        "titleFontSize": FONT_SIZE,
        "titleFontWeight": "normal",
        "gridColor": "#e8ebf0",
        "tickCount": 4,
    },
    "legend": {"orient": "bottom", "title": None, "labelFontSize": FONT_SIZE},
}


def render_scores_chart(systems: Mapping[str, Scores]) -> Markup:
    """Render the MRR of each of `systems` as a bar with its confidence interval, in order."""
    return _render_bar_groups((name, {name: scores}) for name, scores in systems.items())


def render_segments_chart(segments: Mapping[str, Mapping[str, Scores]]) -> Markup:
    """Render a group of MRR bars for each of `segments`, with one bar for each system."""
    return _render_bar_groups(
        (f"{segment} ({systems[SYSTEM_NAME].cases:,})", systems)
        for segment, systems in segments.items()
    )


def render_loss_chart(training: Training) -> Markup:
    """Render the loss of `training` by step."""
    y_axis = alt.Y("loss:Q", title=None, scale=alt.Scale(zero=False))
    return _render_curves(training, _create_lines(training).encode(y_axis, color=alt.value(BLACK)))


def render_validation_chart(training: Training) -> Markup:
    """Render the validation metrics of `training` by step."""
    lines = _create_lines(training).transform_fold(["MRR", "Hit@1", "Hit@5"])
    color = alt.Color("key:N", scale=alt.Scale(range=[GREY, ORANGE, BLUE]))
    return _render_curves(training, lines.encode(alt.Y("value:Q", title=None), color))


def format_label(name: str) -> str:
    """Return `name` with spaces for underscores."""
    return name.replace("_", " ")


def _render_bar_groups(groups: Iterable[tuple[str, Mapping[str, Scores]]]) -> Markup:
    """Render each label of `groups` above its bars. Beside them, it would take half the width."""
    labels, bars, height = [], [], 0
    for label, systems in groups:
        labels.append({"y": height + _LINE_HEIGHT // 2, "label": format_label(label)})
        for name, scores in systems.items():
            height += _LINE_HEIGHT
            low, high = scores.mrr_interval
            row = {"y": height + _LINE_HEIGHT // 2, "mrr": scores.mrr, "low": low, "high": high}
            bars.append(row | {"color": BLUE if name == SYSTEM_NAME else GREY})
        height += _LINE_HEIGHT + _GROUP_GAP
    y_pixels = alt.Y("y:Q", scale=None)
    x_scale = alt.Scale(range=[0, CHART_WIDTH - _VALUE_WIDTH], domainMin=0, nice=False)
    mrr, low_end, high_end = (
        alt.X(f"{field}:Q", scale=x_scale, axis=None) for field in ("mrr", "low", "high")
    )
    base = _create_chart(bars).encode(y_pixels)
    chart = alt.layer(
        base.mark_bar(orient="horizontal", size=_BAR_HEIGHT).encode(
            mrr, alt.X2(datum=0), alt.Color("color:N", scale=None)
        ),
        base.mark_rule(color=BLACK).encode(low_end, x2="high:Q"),
        base.mark_text(dx=4).encode(high_end, alt.Text("mrr:Q", format=".4f")),
        _create_chart(labels).mark_text(x=0).encode(y_pixels, text="label:N"),
    )
    return _render_svg(chart.properties(width=CHART_WIDTH, height=height, autosize="none"))


def _create_lines(training: Training) -> Any:
    rows = [
        {"step": point.step, "loss": point.loss, "MRR": point.mrr}
        | {"Hit@1": point.p_at_1, "Hit@5": point.p_at_5}
        for point in training.curve
    ]
    return _create_chart(rows).mark_line(point=True).encode(x="step:Q")


def _render_curves(training: Training, lines: Any) -> Markup:
    """Render `lines`, with a dashed rule at the best step of `training`."""
    best_step = _create_chart([{"step": training.best.step}]).mark_rule(strokeDash=[4, 4])
    chart = lines + best_step.encode(x="step:Q")
    return _render_svg(chart.properties(width=CHART_WIDTH, height=220, autosize="fit"))


def _create_chart(rows: list[dict[str, Any]]) -> alt.Chart:
    return alt.Chart({"values": rows})


def _render_svg(chart: Any) -> Markup:
    # Vega escapes the text that it draws.
    return Markup(vl_convert.vegalite_to_svg(chart.to_dict(validate=False) | {"config": _CONFIG}))
