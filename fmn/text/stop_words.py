"""English and Chinese words that say nothing about a query's topic."""


def parse_words(words: str) -> frozenset[str]:
    """Return the set of the whitespace-separated `words`."""
    return frozenset(words.split())


CONNECTIVES = parse_words(
    "and or of in on at to for from with by about near vs as into 的 地 得 和 与 及 或 跟"
)
URL_PARTS = parse_words("www http https com net org gov edu cn")
_SENTENCE_PARTICLES = parse_words("了 吗 呢 吧 啊 一下")
QUESTION_WORDS = parse_words("is are was do does did can how what who why when where which")
CHINESE_QUESTION_WORDS = parse_words("怎么 怎样 如何 为什么 可以 能否 是否 哪里 哪个 哪些 什么")
_LEADING_WORDS = QUESTION_WORDS | parse_words(
    "a an the my your 在 是 有 把 被 对 从 给 怎么 如何 那些 这些 这个 哪个 一个"
)
STOP_WORDS = (
    CONNECTIVES
    | URL_PARTS
    | _SENTENCE_PARTICLES
    | _LEADING_WORDS
    | parse_words("i me you it this that be get 我 你 什么 哪里 哪些 多少 怎么样 可以 怎样")
)
INVALID_FIRST_WORDS = CONNECTIVES | URL_PARTS | _SENTENCE_PARTICLES | parse_words("is are 是 有")
"""A composed query never starts with one of these."""
INVALID_LAST_WORDS = CONNECTIVES | URL_PARTS | _LEADING_WORDS
"""A composed query never ends with one of these."""
