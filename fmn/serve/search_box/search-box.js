import { ServiceClient } from "./client.js";
import { Combobox } from "./combobox.js";
import { isSameQuery, MAX_TEXT_LENGTH } from "./query.js";
import { RelatedList } from "./related-list.js";
import { EventReporter } from "./reporter.js";

const DEFAULT_OPTIONS = {
  input: 'input[type="search"], input[name="q"]',
  completionCount: 8,
  relatedCount: 8,
  novel: false,
};
// The service's limits on an event's results.
const MAX_RESULTS = 200;
const MAX_RESULT_ID_LENGTH = 8192;
const MAX_TITLE_LENGTH = 2000;
const MAX_CATEGORY_LENGTH = 256;

/** The page's `fmnSearchBox`, for the service at `baseUrl`. docs/search-box.md lists `options`. */
export class SearchBox {
  #options;
  #client;
  #reporter;
  #relatedList;
  #comboboxes = new WeakMap(); // By input.
  #lastInput = null;
  #query = ""; // The search whose results the page shows.

  constructor(baseUrl, options) {
    this.#options = { ...DEFAULT_OPTIONS, ...options };
    this.#client = new ServiceClient(baseUrl, (signal) => this.#fetchToken(signal));
    this.#reporter = new EventReporter(this.#client, this.#options, `fmn-searches ${baseUrl}`);
    this.#relatedList = new RelatedList(
      this.#client, this.#reporter, this.#options, `fmn-dismissals ${baseUrl}`,
      (text, event) => this.#chooseRelated(text, event),
    );
    this.#findInputs().forEach((input) => this.#getCombobox(input));

    // Listeners are delegated, since a single-page site may create or replace its form later.
    document.addEventListener("focus", ({ target }) => {
      if (this.#findInputs().includes(target)) this.#getCombobox(this.#lastInput = target);
    }, true);
    document.addEventListener("submit", (event) => this.#handleSubmit(event), true);
    document.addEventListener("visibilitychange", () => document.hidden && this.#reportPage());
    window.addEventListener("pagehide", () => this.#reportPage());
    window.addEventListener("online", () => this.#reporter.flushUpdates());
    // The visitor may have logged in or out while this page was in the bfcache.
    window.addEventListener("pageshow", ({ persisted }) => {
      if (persisted) this.#client.discardToken();
    });
    queueMicrotask(() => this.#showInitialSearch()); // After the `fmn:ready` listeners.
  }

  /** Changes the given `options`. */
  configure(options) {
    Object.assign(this.#options, options);
  }

  /**
   * Declares that the page shows the results for `query`, or no results if it is empty. Reports the
   * search, with its `resultCount`, and resolves once its related searches are displayed.
   */
  showSearch(query, { resultCount } = {}) {
    return this.#showSearch(cleanQuery(query), resultCount, false);
  }

  /** Reports a click on `result`, below `skippedResults`. Each is `{id, title, category}`. */
  reportClick(result, skippedResults = []) {
    if (!this.#query) return Promise.resolve();
    // The search has expired if the page was left open.
    if (!this.#reporter.hasSearch(this.#query, true)) this.#reporter.addSearch(this.#query);
    const results = [
      ...skippedResults.slice(1 - MAX_RESULTS).map((skipped) => formatResult(skipped, false)),
      formatResult(result, true),
    ];
    this.#reporter.updateSearch(this.#query, { results });
    return this.#reporter.flushUpdates();
  }

  /** Reports the visible related searches as passed over, and hides them for this query. */
  dismissRelated() {
    this.#relatedList.dismissList();
    return this.#reporter.flushUpdates();
  }

  /** Discards the token, the lists and the tab's searches. Call it when the visitor changes. */
  resetVisitor() {
    this.#query = "";
    this.#client.discardToken();
    this.#reporter.clearSearches();
    this.#relatedList.clearList();
    this.#relatedList.clearDismissals();
    for (const input of this.#findInputs()) this.#getCombobox(input).finishInput("");
  }

  async #fetchToken(signal) {
    const { getToken, tokenUrl } = this.#options;
    if (getToken) return getToken(signal);
    if (!tokenUrl) return {};
    const response = await fetch(tokenUrl, { cache: "no-store", signal });
    if (!response.ok) throw new Error(`${tokenUrl} responded with HTTP ${response.status}.`);
    return response.json();
  }

  #findInputs() {
    return [...document.querySelectorAll(this.#options.input)].filter((input) => input.form);
  }

  #getCombobox(input) {
    if (!this.#comboboxes.has(input)) {
      this.#comboboxes.set(input, new Combobox(input, this.#client, this.#options));
    }
    return this.#comboboxes.get(input);
  }

  #showInitialSearch() {
    const parameter = this.#findInputs()[0]?.name || "q";
    const query = this.#options.query ?? new URLSearchParams(location.search).get(parameter);
    const [navigation] = performance.getEntriesByType("navigation");
    const isRevisit = ["reload", "back_forward"].includes(navigation?.type);
    if (!this.#query) this.#showSearch(cleanQuery(query), this.#options.resultCount, isRevisit);
  }

  /** A submitted search, a further page of its results and a revisit are not new searches. */
  async #showSearch(query, resultCount, isRevisit) {
    const isRefresh = isSameQuery(query, this.#query);
    if (!isRefresh) this.#relatedList.reportImpressions(query);
    this.#query = query;
    if (!query) {
      this.#relatedList.clearList();
      return this.#reporter.flushUpdates();
    }
    if (!this.#reporter.hasSearch(query, isRevisit || isRefresh)) {
      // The site may have handled Enter itself, without submitting the form.
      const completions = this.#comboboxes.get(this.#lastInput)?.finishInput(query);
      this.#reporter.addSearch(query, { completions });
    }
    const count = Number.parseInt(resultCount);
    if (count >= 0) this.#reporter.updateSearch(query, { result_count: count });
    const posted = this.#reporter.flushUpdates();
    await Promise.all([posted, this.#relatedList.showList(query, posted)]);
  }

  #handleSubmit(event) {
    const input = this.#findInputs().find(({ form }) => form === event.target);
    if (!input) return;
    const query = cleanQuery(input.value);
    const completions = this.#getCombobox(input).finishInput(query);
    if (!query) return;
    this.#relatedList.reportImpressions(query);
    this.#reporter.addSearch(query, { completions });
    this.#reporter.flushUpdates();
    // This listener runs before the site's. If that cancels the submission, no page will load.
    const previousQuery = this.#query;
    setTimeout(() => {
      if (!event.defaultPrevented || this.#query !== previousQuery) return;
      this.#relatedList.clearList();
      this.#showSearch(query, undefined, false);
    });
  }

  #chooseRelated(text, { pointerType }) {
    const inputs = this.#findInputs();
    const input = [this.#lastInput, ...inputs].find((candidate) =>
      inputs.includes(candidate) && candidate.getClientRects().length) ?? inputs[0];
    if (!input) return;
    const combobox = this.#getCombobox(input);
    combobox.finishInput(""); // No completion led to this search.
    // The clicked button is about to be removed. Focusing the input would open a phone's keyboard.
    if (pointerType === "touch") this.#relatedList.focusContainer();
    else input.focus();
    combobox.submitQuery(text);
  }

  #reportPage() {
    this.#relatedList.reportImpressions();
    this.#reporter.flushUpdates();
  }
}

/** Returns `query` trimmed, or "" if the service would refuse it. */
function cleanQuery(query) {
  const text = String(query ?? "").trim();
  return text.length <= MAX_TEXT_LENGTH ? text : "";
}

function formatResult({ id, title, category }, clicked) {
  return {
    id: id?.toString().slice(0, MAX_RESULT_ID_LENGTH),
    title: title?.toString().trim().slice(0, MAX_TITLE_LENGTH),
    category: category?.toString().trim().slice(0, MAX_CATEGORY_LENGTH),
    clicked,
  };
}
