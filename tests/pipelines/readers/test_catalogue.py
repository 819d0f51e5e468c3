"""Tests of reading products from each file format."""

import gzip
import json

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fmn.errors import UserError
from fmn.settings.catalogue import CatalogueSettings
from fmn_pipelines.readers.catalogue import CatalogueReader, Product
from fmn_pipelines.readers.catalogue.cells import parse_stock
from fmn_pipelines.readers.files import find_files

EXPECTED_PRODUCTS = [
    Product("7", "", True, "", 'Cups & Saucers, 4" Tall', "Acme", ["Home", "Cups"]),
    Product("8", "", False, "", "保温杯", "", ["厨具"]),
]
RECORDS = [
    {"id": 7, "title": 'Cups & Saucers, 4" Tall', "brand": "Acme", "category": "Home > Cups"},
    {"id": 8, "title": "保温杯", "brand": None, "category": "厨具"},
]
RECORDS = [record | {"stock": stock} for record, stock in zip(RECORDS, (3, 0), strict=True)]
TEXT_FILES = {
    "plain.csv": "product_id,product_name,brand,root_category,category,in_stock\n"
    '7,"Cups &amp; Saucers, 4"" Tall",Acme,Home,Cups,true\n8.0,保温杯,N/A,,厨具,false\n',
    "spreadsheet.csv": "\ufeffExport of May\r\n\r\n商品编号;商品名称;品牌;类目;库存\r\n"
    '7;"Cups & Saucers,\r\n4"" Tall";Acme;Home/Cups;1.500\r\n;;;;\r\n8;保温杯;;厨具;缺货\r\n',
    "merchant.tsv": "id\ttitle\tbrand\tproduct_type\tgoogle_product_category\tavailability\n"
    '7\tCups & Saucers, 4" Tall\tAcme\tHome > Cups\t6049\tin_stock\n'
    "8\t保温杯\t\t厨具\t3809\tout of stock\n",
    "merchant.xml": '<?xml version="1.0"?><rss xmlns:g="http://base.google.com/ns/1.0"><channel>'
    '<title>Shop</title><item><g:id>7</g:id><title><![CDATA[Cups & Saucers, 4" Tall]]></title>'
    "<g:brand>Acme</g:brand><g:product_type>Home &gt; Cups</g:product_type>"
    "<g:availability>preorder</g:availability></item><item><g:id>8</g:id><title>保温杯</title>"
    "<g:product_type>厨具</g:product_type><g:availability>out_of_stock</g:availability></item>"
    "</channel></rss>",
    "lines.jsonl": "\n".join(map(json.dumps, RECORDS)),
    "array.json": json.dumps(
        [RECORDS[0] | {"brand": {"name": "Acme"}, "category": ["Home", "Cups"]}, RECORDS[1]],
        indent=1,
    ),
}


def read_products(path, **settings):
    reader = CatalogueReader(find_files([str(path)]), CatalogueSettings(**settings), ["title"])
    return list(reader.iter_products()), reader.rejected_counts


@pytest.mark.parametrize("name", TEXT_FILES)
def test_text_formats_give_the_same_products(tmp_path, name):
    (tmp_path / f"{name}.gz").write_bytes(gzip.compress(TEXT_FILES[name].encode()))
    assert read_products(tmp_path / f"{name}.gz") == (EXPECTED_PRODUCTS, {})


def test_parquet_and_workbook_give_the_same_products(tmp_path):
    pq.write_table(pa.Table.from_pylist(RECORDS), tmp_path / "products.parquet")
    workbook = openpyxl.Workbook()
    for row in (RECORDS[0].keys(), *(record.values() for record in RECORDS)):
        workbook.active.append(list(row))
    workbook.save(tmp_path / "products.xlsx")
    for name in ("products.parquet", "products.xlsx"):
        assert read_products(tmp_path / name) == (EXPECTED_PRODUCTS, {})


def test_settings_name_the_columns_and_the_encoding(tmp_path):
    (path := tmp_path / "a.csv").write_bytes("码,叫法,站\n1,保温杯, cn \n2,,cn\n".encode("gbk"))
    with pytest.raises(UserError, match=r"Set catalogue\.encoding"):
        read_products(path)
    with pytest.raises(UserError, match=r"no title column among: '码'.*Set catalogue\.title"):
        read_products(path, encoding="gbk")
    products, rejected_counts = read_products(
        path, encoding="gbk", id="1", title="叫法", scope="站"
    )
    assert products == [Product("1", "cn", True, "", "保温杯", "", [])]
    assert rejected_counts == {"no title": 1}


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("id,title,stock\n1,Mug,3\n2,Cup,plenty\n", "line 3: the stock 'plenty'"),
        ("id,title\n1,Mug, red\n2,Cup, blue\n", "2 of its 2 rows are malformed, first line 2"),
        ("id,title\n", "There is no product"),
        ("<rss><item><title>Mug</item></rss>", "mismatched tag: line 1"),
    ],
)
def test_invalid_file_is_refused_with_its_cause(tmp_path, content, expected_message):
    (tmp_path / "products").write_text(content)
    with pytest.raises(UserError, match=expected_message):
        read_products(tmp_path / "products")


def test_text_file_without_a_header_has_a_title_on_each_line(tmp_path):
    (path := tmp_path / "catalogue.txt").write_text("Mug, red\n\n保温杯\n", encoding="utf-8-sig")
    assert [product.title for product in read_products(path)[0]] == ["Mug, red", "保温杯"]


def test_sold_out_column_is_inverted(tmp_path):
    (path := tmp_path / "products.csv").write_text("title,sold_out\nMug,yes\nCup,no\n")
    assert [product.in_stock for product in read_products(path)[0]] == [False, True]


def test_parse_stock_reads_flags_statuses_and_quantities():
    assert all(map(parse_stock, ["", "TRUE", "1,500", "10+", "１２件", "In Stock", "backorder"]))
    assert not any(map(parse_stock, ["0.0", "-2", "No", "无货", "https://schema.org/OutOfStock"]))
