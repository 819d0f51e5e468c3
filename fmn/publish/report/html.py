"""Renders the HTML report from a release's manifest."""

import shlex
from collections.abc import Mapping, Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined

from fmn.evaluation.list_quality import LIST_METRIC_DEFINITIONS, format_list_quality
from fmn.evaluation.metrics import METRIC_DEFINITIONS
from fmn.evaluation.verdicts import Verdict, classify_result
from fmn.publish.report import charts
from fmn.publish.report.assessment import assess_release
from fmn.publish.report.row_outcomes import list_row_outcomes
from fmn.publish.report.samples import SampleList, build_sample_lists
from fmn.publish.report.tasks import get_task_texts
from fmn.release.manifest import Manifest
from fmn.storage import filesystem
from fmn.storage.atomic_write import replace_text
from fmn.storage.filesystem import StoragePath
from fmn.storage.output_layout import OutputLayout
from fmn.suggest.suggester import Suggester
from fmn_schemas.evaluation import SYSTEM_NAME


def write_report(
    output_directory: OutputLayout, suggester: Suggester, gate_failures: Sequence[str] = ()
) -> StoragePath:
    """Write the report on the release of `suggester` to `output_directory`, and return its path.

    With `gate_failures`, it is a separate file, so that the active release keeps its report.
    """
    samples = build_sample_lists(suggester, output_directory.sessions)
    page = render_report(suggester.release.manifest, samples, output_directory, gate_failures)
    filesystem.remove_path(output_directory.refusal_report)
    path = output_directory.refusal_report if gate_failures else output_directory.report
    replace_text(path, page)
    return path


def render_report(
    manifest: Manifest,
    samples: Mapping[str, list[SampleList]],
    output_directory: OutputLayout,
    gate_failures: Sequence[str] = (),
) -> str:
    """Return the HTML report on `manifest`, with the lists in `samples` under their headings.

    Its paths are in `output_directory`. If the gate refused the release, `gate_failures` say why.
    """
    environment = Environment(
        loader=PackageLoader("fmn.publish.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "label": charts.format_label,
        "list_quality": format_list_quality,
        "minute": "{:%Y-%m-%d %H:%M}".format,
        "number": "{:,}".format,
        "percent": "{:.1%}".format,
        "score": "{:.4f}".format,
        "shell_quote": lambda path: shlex.quote(str(path)),
    }
    environment.globals |= {
        "charts": charts,
        "classify_result": classify_result,
        "Verdict": Verdict,
        "LIST_METRIC_DEFINITIONS": LIST_METRIC_DEFINITIONS,
        "SYSTEM_NAME": SYSTEM_NAME,
        "METRIC_DEFINITIONS": METRIC_DEFINITIONS,
    }
    return environment.get_template("report.html").render(
        release=manifest,
        samples=samples,
        output_directory=output_directory,
        is_refused=bool(gate_failures),
        assessment=assess_release(manifest, gate_failures),
        row_outcomes=list_row_outcomes(manifest.log),
        task_texts=get_task_texts(manifest.evaluation),
    )
