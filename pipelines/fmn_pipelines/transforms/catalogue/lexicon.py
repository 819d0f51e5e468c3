"""The closed classes of words in product titles. Product types are learned from the catalogue."""

from fmn.text import stem_word


def _parse_stems(words: str) -> frozenset[str]:
    """Return `words` with their stems, so that a lookup may use either."""
    return frozenset(form for word in words.split() for form in (word, stem_word(word)))


CLAUSE_BREAKS = frozenset(
    """for with without w of in on at to from by per as into includes including include fits fit
    compatible suitable featuring 适用 适用于 适合 送 赠 含 带 附""".split()  # noqa: SIM905
)
"""A product's type precedes these: `case for tablets` is a case."""

UNITS = _parse_stems(
    """pc pcs piece pack pk pair set roll sheet count ct box bag strand color colour tier x
    mm cm m in inch ft feet foot yard yd g kg mg lb lbs oz ounce fl ml l liter litre gal gallon qt
    quart w v mah hz gb tb mb 件 个 只 双 条 支 片 包 袋 盒 瓶 罐 箱 套 张 克 斤 升 寸 英寸 厘米 米
    毫升 年 岁 层 色"""
)
"""After a number, these are a part of the quantity."""

NOISE_WORDS = _parse_stems(
    """a an the and or not no is are it its this that your you our can be will all more very
    new newest arrival latest hot sale best top-quality premium quality high-quality high-end luxury
    luxurious upgraded upgrade improved original genuine official authentic brand free shipping
    perfect great ideal nice beautiful pretty lovely gorgeous exquisite delicate elegant classy
    stylish fashion fashionable trendy popular versatile simple creative unique novelty practical
    convenient comfortable durable sturdy easy daily everyday super ultra-thin random assorted mixed
    various multi multiple multifunctional multi-functional multifunction multi-purpose multipurpose
    universal professional personalized personality ins wholesale cheap approx included suitable
    use used using pcs pc piece pack pair lot series type item product household style styles
    design theme themed effect look shape shaped pattern patterned color colour colored-in tone size
    capacity duty purpose general realistic affordable up through extra assortment limited edition
    cancelling canceling saving plated inspired soft enclosed
    sided resistant proof friendly grade material other others misc miscellaneous
    新款 新品 新 包邮 正品 官方 旗舰 旗舰店 爆款 热卖 特价 促销 同款 网红 百搭 时尚 潮流 潮 高级
    气质 洋气 显瘦 高档 高端 精品 优质 创意 简约 经典 通用 专用 多功能 实用 现货 批发 厂家 直销
    高级感 随机 升级 必备 神器
    全新 原装 官网 品牌 其他 其它 超 款 装 版 型 式 的 和 与 及 感 系列 颜值 高颜值 好看 舒适"""
)
"""Advertising, and words that only complete an attribute. No phrase contains one."""

AUDIENCES = _parse_stems(
    """women woman womens men man mens lady ladies girl boy kid child children childrens baby
    toddler teen teenager adult unisex female male 女 男 女士 男士 女款 男款 男女 女生 男生
    儿童 女童 男童 宝宝 婴儿 学生 成人 情侣"""
)

ATTRIBUTES = AUDIENCES | _parse_stems(
    """black white red blue green yellow pink purple brown grey gray beige khaki navy silver gold
    golden multicolor colorful clear transparent dark small medium large big mini long short wide
    tall thick thin slim xs xl xxl round square oval solid plain hard cute funny vintage retro
    modern classic casual rustic boho bohemian minimalist natural artificial waterproof portable
    wireless electric adjustable reusable disposable lightweight foldable outdoor indoor home
    cotton linen wool silk leather plastic metal steel wood wooden acrylic resin ceramic rubber
    silicone polyester nylon zinc alloy aluminum brass chrome matte diy christmas halloween
    thanksgiving easter spring summer autumn fall winter holiday birthday wedding party day
    有机 防水 补水 吸水 无线 有线 纯棉 全棉 加绒 真皮 单肩 双肩 车载 苹果"""
)
"""These describe a product, and are never its type."""

PLURAL_MODIFIERS = frozenset(["sports", "arts", "canvas", "christmas", "lens", "tennis", "gas"])
"""These precede a noun although they end as plurals do."""

RELATIONAL_NOUNS = _parse_stems(
    """set kit accessory supply part equipment tool gear system device cover case holder stand
    organizer protector maker machine replacement refill assembly unit bundle collection essential
    gift favor prop decor decoration ornament storage care wear band strap pad clip head board
    extension base bar remover sport wrap 套装 配件 用品 工具 礼物 礼盒 支架 保护套"""
)
"""A type that is too vague without the word before it."""

PLACEHOLDERS = _parse_stems(
    """generic unbranded unknown none null nan na nobrand other others uncategorized uncategorised
    default all products allproducts general misc miscellaneous home
    无 无品牌 其他 其它 未分类 默认"""
)
"""A brand or a category, without spaces, that names nothing."""

CATEGORY_QUALIFIERS = _parse_stems("other assorted basic standard misc miscellaneous general all")

EDITIONS = _parse_stems("pro max ultra plus mini air lite se")
"""These continue a model's name after its number."""

CHINESE_TYPE_SUFFIXES = frozenset(
    "裙裤鞋靴衣衫服袜帽巾恤装套包箱袋盒杯壶锅碗盘勺刀瓶罐桶盆篮机器仪表灯扇脑盘标线壳膜架柜桌椅凳床垫"
    "枕被毯帘镜伞笔本纸书车球拍绳链环戒饰夹梳刷霜乳液水膏油粉露皂茶酒奶糖果饼米肉粮具篷琴炉宝剂"
)
"""A Chinese noun's last character names its class: 连衣裙 and 长裙 are both kinds of 裙."""
