"""A shop's first weeks, through every stage: no log, a thin one, and then enough to train on."""

import subprocess
import sys
from itertools import islice

import pytest
from fastapi.testclient import TestClient

from fmn import Site
from fmn.errors import GateRefusedError, UserError
from fmn.evaluation.harness import evaluate_release
from fmn.serve.app import create_app
from fmn.serve.release_reloader import ReleaseReloader
from fmn.serve.service import Service
from fmn.simulate.shop import write_shop
from fmn.storage.output_layout import OutputLayout
from fmn.storage.parquet import open_dataset
from tests.conftest import QUICK_RUN
from tests.support.http_client import API_KEY, build_bearer_header


@pytest.fixture
def shop_files(tmp_path):
    log, catalogue = tmp_path / "log.jsonl", tmp_path / "products.csv"
    write_shop(log, 4000, catalogue, 400, scope_count=2)
    return log, catalogue


def copy_first_lines(source, target, line_count):
    with source.open("rb") as lines:
        target.write_bytes(b"".join(islice(lines, line_count)))
    return target


def test_catalogue_alone_is_served_and_follows_stock_updates(spark, shop_files, tmp_path):
    (_, catalogue), output_directory = shop_files, OutputLayout(tmp_path / "out")
    site = Site.build(out=output_directory.root, catalogue=catalogue, preset="classic")
    assert "400 products" in output_directory.report.read_text(encoding="utf-8")
    with pytest.raises(UserError, match="too few searches"):
        evaluate_release(site.suggester.release, site.suggester.settings)

    app = create_app(Service(ReleaseReloader(output_directory, None, [f"serve.api_key={API_KEY}"])))
    with TestClient(app, "http://127.0.0.1:8080", headers=build_bearer_header(API_KEY)) as client:

        def complete_prefix(prefix):
            response = client.get("/v1/complete", params={"prefix": prefix, "scope": "store-1"})
            return [(item["text"], item["source"]) for item in response.json()["suggestions"]]

        assert complete_prefix("hood")[0] == ("hoodies", "catalogue")
        assert complete_prefix("lianyi")[0] == ("连衣裙", "catalogue")
        lines = catalogue.read_text(encoding="utf-8").splitlines()
        ids = [line.partition(",")[0] for line in lines if "Hoodie" in line]
        (stock := tmp_path / "stock.csv").write_text("sku,qty\n" + ",0\n".join([*ids, ""]))
        command = [sys.executable, "-m", "fmn", "stock", output_directory.root, stock]
        subprocess.run(command, check=True, capture_output=True)
        assert complete_prefix("hood") == []
        site.update_stock(dict.fromkeys(ids, 2))
        assert complete_prefix("hood")

    truncated_catalogue = copy_first_lines(catalogue, tmp_path / "truncated.csv", 50)
    with pytest.raises(GateRefusedError, match="products fell from 400 to 49"):
        Site.build(out=output_directory.root, catalogue=truncated_catalogue)
    assert Site(output_directory.root).complete("yoga")


def test_log_takes_over_from_the_catalogue(spark, shop_files, tmp_path):
    (log, catalogue), root = shop_files, tmp_path / "out"
    for content in ("", "user,time,query\n"):
        (empty_log := tmp_path / "empty.csv").write_text(content)
        assert Site.build(empty_log, out=root, catalogue=catalogue).complete("hood")

    thin_log = copy_first_lines(log, tmp_path / "thin.jsonl", 3)
    site = Site.build(thin_log, out=root, catalogue=catalogue, settings=QUICK_RUN)
    assert not site.suggester.release.manifest.is_trained
    assert {suggestion.source for suggestion in site.complete("")} == {"catalogue"}
    assert site.complete("", user="u0")[0].source == "history"

    site = Site.build(log, out=root)
    assert site.suggester.release.manifest.is_trained
    assert "catalogue" not in {suggestion.source for suggestion in site.complete("")}
    assert site.complete("anc")[0].text == "anc"
    assert "titanium hoodie" not in [item.text for item in site.complete("titanium h")]
    assert site.suggest("titanium hoodie")[0].text == "hoodies"
    triples = str(open_dataset(root / "triples").head(200).to_pylist())
    assert "perfect birthday gift" in triples

    training_time = (root / "model" / "training.json").stat().st_mtime_ns
    catalogue.write_bytes(catalogue.read_bytes().replace(b",0,store", b",5,store"))
    manifest = Site.build(out=root, catalogue=catalogue).suggester.release.manifest
    assert manifest.catalogue.in_stock == 400
    assert manifest.log.searches == site.suggester.release.manifest.log.searches
    assert (root / "model" / "training.json").stat().st_mtime_ns == training_time
