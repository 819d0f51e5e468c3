const LABELS = {
  en: {
    search: "Search",
    completions: "Suggestions",
    related: "Related searches",
    correction: "Did you mean",
    category: "in",
  },
  zh: {
    search: "搜索",
    completions: "搜索建议",
    related: "相关搜索",
    correction: "您是不是要找",
    category: "分类：",
  },
};

/** Returns the label `name` from `options`, or else in the page's language. */
export function getLabel(options, name) {
  const language = document.documentElement.lang.toLowerCase().split("-")[0];
  return options[`${name}Label`] ?? (LABELS[language] ?? LABELS.en)[name];
}
