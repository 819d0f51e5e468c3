"""Words that say what a user wants of a subject. A query is still whole without them."""

import regex

from fmn.text.stop_words import STOP_WORDS, parse_words

_LEADING_WORDS = parse_words("""
    free best cheap cheapest affordable discount new used top good great popular latest recent
    easy simple common authentic official online all download buy find watch listen play
    免费 最新 最好 最好看 好看 好玩 经典 热门 正版 正品 便宜 特价 新款 十大 高清 在线 求 买 看
""")
_TRAILING_WORDS = parse_words("""
    picture pictures pic pics photo photos image images video videos gallery lyrics download
    downloads free online site website homepage official forum news info information facts
    history biography definition meaning review reviews ratings price prices cost sale deals
    coupon coupons codes specs specifications manual guide tutorial tips ideas help list recipe
    recipes symptoms treatment walkthrough cheats map maps directions hours schedule tickets jobs
    store stores shop products supplies parts accessories inc company edition limited deluxe
    图片 照片 图 视频 歌词 下载 免费 在线 观看 播放 阅读 试听 收听 直播 全集 全文 大全 合集 高清
    txt mp3 电子书 电视剧 结局 大结局 剧情 介绍 简介 简历 资料 个人资料 主演 演员表 主题曲 插曲
    官网 官方 官方网站 网站 网址 首页 主页 论坛 登录 登陆 地址 电话 电话号码 号码 客服 地图 新闻
    最新 消息 最新消息 事件 真相 结果 原因 意思 含义 区别 作用 功效 副作用 症状 治疗 方法 做法
    用法 步骤 技巧 教程 攻略 秘籍 说明书 参数 配置 属性 评测 评价 价格 报价 价格表 钱 多少钱
    排名 排行 排行榜 推荐 查询 招聘 团购 批发 答案 范文 作文 模板 天气 天气预报 吉他谱 简谱
""")
_YEAR = regex.compile(r"(19|20)\d\d")
# An edition, as in 中文版, an installment, as in 第三季, or a year.
_RELEASE_NAME = regex.compile(rf"\p{{Han}}{{2,}}版|第.+[部季集章期]|{_YEAR.pattern}")


def is_intent_word(word: str) -> bool:
    """Return whether `word` says little about a query's subject, wherever it stands."""
    return is_leading_intent(word) or is_trailing_intent(word)


def is_leading_intent(token: str) -> bool:
    """Return whether `token` may precede a query's subject without being a part of it."""
    return token in _LEADING_WORDS or token in STOP_WORDS or bool(_YEAR.fullmatch(token))


def is_trailing_intent(token: str) -> bool:
    """Return whether `token` may follow a query's subject without being a part of it."""
    return token in _TRAILING_WORDS or token in STOP_WORDS or bool(_RELEASE_NAME.fullmatch(token))
