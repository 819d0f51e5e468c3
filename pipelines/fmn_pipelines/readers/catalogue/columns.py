"""Finds the columns of a catalogue by their usual names."""

from collections.abc import Sequence

from fmn.errors import UserError
from fmn.settings.catalogue import CatalogueSettings
from fmn_pipelines.readers.column_mapping import (
    format_column_names,
    match_aliases,
    resolve_configured_column,
)

CATEGORY_ROLES = ("root_category", "middle_category", "category", "subcategory")
"""The levels of a taxonomy that has a column for each, the broadest first."""

# Each role has groups of normalized aliases in descending priority.
_ALIASES = {
    "id": [
        "id productid itemid 商品id 商品编号 商品编码 产品编号",
        "sku skuid variantsku offerid objectid productcode itemnumber articlenumber asin 编号 货号",
    ],
    "brand": ["brand brandname 品牌 品牌名称 商品品牌", "manufacturer vendor 厂商"],
    "root_category": [
        "rootcategory maincategory topcategory parentcategory department category1 categoryl1"
        " 一级类目 一级分类 大类"
    ],
    "middle_category": ["category2 categoryl2 二级类目 二级分类 中类"],
    "subcategory": ["subcategory leafcategory category3 categoryl3 三级类目 三级分类 小类 子类目"],
    "category": [
        "category categoryname categorypath categories producttype producttypes"
        " 类目 分类 类别 品类 商品类目 商品分类 商品类别 類別 分類",
        "productcategory categorytree breadcrumbs googleproductcategory",
        "type",
    ],
    "title": [
        "title producttitle productname itemtitle itemname"
        " 商品名称 商品名 商品标题 产品名称 标题 商品名稱",
        "name 名称 品名",
        "product item 商品",
    ],
    "stock": [
        "instock isinstock availability available isavailable stockstatus availabilitystatus"
        " 是否有货 库存状态",
        "stock stocklevel stockquantity stockqty stockcount unitsinstock quantityinstock inventory"
        " inventoryquantity inventorycount variantinventoryqty onhand quantityavailable"
        " availablequantity 库存 库存数量 库存量 庫存",
        "quantity qty 数量",
    ],
    "sold_out": ["soldout issoldout outofstock isoutofstock 是否缺货 是否售罄"],
    "link": ["link url producturl productlink permalink 链接 商品链接"],
    "scope": ["scope", "storefront store locale market"],
}


def count_known_columns(names: Sequence[str], settings: CatalogueSettings) -> int:
    """Return how many roles have a column among `names`, by an alias or by `settings`."""
    return sum(
        getattr(settings, role, None) in names or bool(match_aliases(aliases, names))
        for role, aliases in _ALIASES.items()
    )


def map_columns(
    names: Sequence[str], settings: CatalogueSettings, required_roles: Sequence[str]
) -> dict[str, int]:
    """Return the index in `names` of each role that is present. `settings` override the aliases.

    Raises `UserError` if one of `required_roles` is missing.
    """
    # The settings describe the catalogue, and a stock file has only some of its columns.
    is_stock_file = "title" not in required_roles
    indices = {
        role: resolve_configured_column(f"catalogue.{role}", name, names)
        for role in _ALIASES
        if (name := getattr(settings, role, None)) and (name in names or not is_stock_file)
    }
    for role, aliases in _ALIASES.items():
        free_names = ["" if index in indices.values() else name for index, name in enumerate(names)]
        if role not in indices and (matches := match_aliases(aliases, free_names)):
            indices[role] = matches[0]
    for role in required_roles:
        if role not in indices and not (role == "stock" and "sold_out" in indices):
            raise UserError(
                f"there is no {role} column among: {format_column_names(names)}. "
                f"Set catalogue.{role} to its name."
            )
    return indices
