"""Tests of filling in the titles of results from the catalogue."""

import pyarrow as pa
import pyarrow.parquet as pq

from fmn_pipelines.transforms.result_titles import fill_result_titles
from fmn_schemas.sessions import RESULT


def test_fill_result_titles_matches_ids_and_links_and_keeps_reported_titles(tmp_path):
    products = {"id": ["a", "b", "a"], "link": ["", "/b", ""], "title": ["Tasse", "Pot", "Mug"]}
    pq.write_table(pa.table(products), tmp_path / "rows.parquet")
    rows = [
        [{"id": "b"}],
        [{"id": "a", "clicked": True}, {"id": "unknown"}],
        [],
        [{"id": "/b"}, {"id": "a", "title": "Reported"}, {"title": "No id"}],
    ]
    searches = pa.table({"results": pa.array(rows, pa.list_(RESULT))})[1:]
    filled_rows = fill_result_titles(tmp_path, searches)["results"].to_pylist()
    titles = [[result["title"] for result in results] for results in filled_rows]
    assert titles == [["Mug", None], [], ["Pot", "Reported", "No id"]]
    assert filled_rows[0][0]["clicked"]
