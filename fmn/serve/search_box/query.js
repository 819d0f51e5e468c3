/** The service's limit on a query or a prefix. */
export const MAX_TEXT_LENGTH = 1000;

/** Returns `text` without differences of case, width, accents, spaces, hyphens and apostrophes. */
export const normalizeQuery = (text) =>
  text.normalize("NFKD").toLowerCase().replace(/[\u0300-\u036f\s'’-]/g, "");

/** Returns whether `first` and `second` are spellings of one query. */
export const isSameQuery = (first, second) => normalizeQuery(first) === normalizeQuery(second);
