"""Tests which log files a run parses again."""

from datetime import date

import pytest

from fmn.errors import UserError
from fmn.settings import Settings
from fmn.storage.atomic_write import replace_text
from fmn.storage.output_layout import OutputLayout
from fmn_pipelines.ingestion.manifest import compute_file_versions, plan_ingestion
from fmn_pipelines.readers.files import find_files
from fmn_schemas.cleaned import MANIFEST_FILE, IngestionManifest, SourceFile

ISO, AMBIGUOUS = "user,time,query\nu,2024-03-01,a\n", "user,time,query\nu,01/03/2024,a\n"
UBI = '{"user_query": "a", "query_id": "1", "client_id": "u"}\n'


def simulate_ingestion(root, day=None, **settings):
    """Plan and record a run over `root/logs`. Return the parsed files and the retained count."""
    files, output_directory, input_settings = (
        find_files([root / "logs"]),
        OutputLayout(root),
        Settings(input=settings).input,
    )
    plan = plan_ingestion(
        files, compute_file_versions(files, input_settings), day, output_directory, input_settings
    )
    new_sources = [
        SourceFile(
            location=file.location,
            version=plan.versions[file.location],
            is_independent=group.parser.is_independent,
            **{
                "day": day,
                "number": 0,
                "batch": "",
                "rows": 1,
                "first_time": None,
                "last_time": None,
            },
        )
        for group in plan.unread_groups
        for file in group.files
    ]
    replace_text(
        output_directory.cleaned / MANIFEST_FILE,
        IngestionManifest(sources=plan.retained_sources + new_sources).model_dump_json(),
    )
    return [source.location[-1] for source in new_sources], len(plan.retained_sources)


@pytest.mark.parametrize(
    ("content", "expected"),
    [(ISO, (["b"], 1)), (AMBIGUOUS, (["a", "b"], 0)), (UBI, (["a", "b"], 0))],
)
def test_plan_ingestion_reparses_file_only_if_it_depends_on_new_file(tmp_path, content, expected):
    replace_text(tmp_path / "logs" / "a", content)
    assert [simulate_ingestion(tmp_path), simulate_ingestion(tmp_path)] == [(["a"], 0), ([], 1)]
    replace_text(tmp_path / "logs" / "b", content)
    assert simulate_ingestion(tmp_path) == expected
    assert simulate_ingestion(tmp_path, timezone="Asia/Shanghai") == (["a", "b"], 0)


def test_plan_ingestion_reparses_input_files_after_code_change(tmp_path, monkeypatch):
    replace_text(tmp_path / "logs" / "a", ISO)
    simulate_ingestion(tmp_path)
    monkeypatch.setattr(
        "fmn_pipelines.ingestion.manifest.compute_code_fingerprint", lambda: "upgraded"
    )
    assert simulate_ingestion(tmp_path) == (["a"], 0)


def test_plan_ingestion_rejects_same_file_for_second_day(tmp_path):
    replace_text(tmp_path / "logs" / "a", ISO)
    simulate_ingestion(tmp_path, date(2024, 3, 1))
    with pytest.raises(UserError, match="Nothing is new for 2024-03-02"):
        simulate_ingestion(tmp_path, date(2024, 3, 2))


def test_plan_ingestion_accepts_path_reused_for_each_day(tmp_path):
    for line_count, (day, retained_count) in enumerate([(1, 0), (2, 1), (2, 1), (3, 2)], 1):
        replace_text(tmp_path / "logs" / "a", ISO * line_count)
        assert simulate_ingestion(tmp_path, date(2024, 3, day)) == (["a"], retained_count)
