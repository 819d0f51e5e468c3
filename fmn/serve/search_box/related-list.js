import { createElement, emitEvent, renderHighlights, suppressDoubleClick } from "./dom.js";
import { ImpressionTracker } from "./impressions.js";
import { getLabel } from "./labels.js";
import { isSameQuery } from "./query.js";
import { StoredList } from "./storage.js";

const MAX_DISMISSALS = 200;
const MAX_LIST_LENGTH = 100; // The service's limit on `k`.

/**
 * Shows a search's correction and related searches from `client`, and gives their impressions
 * to `reporter`. `onChoose(text, event)` receives the click on one. Dismissed suggestions are
 * in sessionStorage under `storageKey`.
 */
export class RelatedList {
  #client;
  #reporter;
  #options;
  #onChoose;
  #dismissals;
  #list = null; // The displayed list: its query, request id, tracker and reported count.
  #request = null;

  constructor(client, reporter, options, storageKey, onChoose) {
    this.#client = client;
    this.#reporter = reporter;
    this.#options = options;
    this.#onChoose = onChoose;
    this.#dismissals = new StoredList(storageKey, MAX_DISMISSALS);
  }

  /** Replaces the list with that of `query`, requested once the promise `posted` has resolved. */
  async showList(query, posted) {
    this.clearList();
    const { related, relatedCount, novel, scope } = this.#options;
    if (!related) return;
    const { signal } = this.#request = new AbortController();
    const dismissedTexts = this.#dismissals.readItems()
      .filter((dismissal) => isSameQuery(dismissal.query, query))
      .map(({ text }) => text);
    const k = Math.min(Number(relatedCount) + dismissedTexts.length, MAX_LIST_LENGTH);
    try {
      await posted;
      const parameters = { q: query, k, novel, ...(scope && { scope }) };
      const response = await this.#client.getList("suggest", parameters, signal);
      const suggestions = response.suggestions
        .filter(({ text }) => !dismissedTexts.includes(text))
        .slice(0, relatedCount);
      if (!signal.aborted) this.#renderList(query, { ...response, suggestions });
    } catch (error) {
      if (!signal.aborted) emitEvent("error", error);
    }
  }

  /** Removes the list without reporting it, and cancels the request for a new one. */
  clearList() {
    this.#request?.abort();
    this.#list?.tracker.stopTracking();
    this.#list = null;
    this.#findContainer()?.replaceChildren();
  }

  /** Records the impressions, unless unchanged. One that equals `nextQuery` counts as clicked. */
  reportImpressions(nextQuery) {
    if (!this.#list) return;
    const { query, requestId, tracker, reportedCount } = this.#list;
    const suggestions = tracker.listImpressions(nextQuery);
    if (suggestions.length <= reportedCount && !suggestions.some(({ clicked }) => clicked)) return;
    this.#list.reportedCount = suggestions.length;
    this.#reporter.updateSearch(query, { request_id: requestId, suggestions });
  }

  /**
   * Records what was seen as passed over, and removes the list. To the service that is only weak
   * evidence, so this tab also stops showing those suggestions for the query.
   */
  dismissList() {
    if (!this.#list) return;
    const { query, tracker } = this.#list;
    tracker.markVisibleSeen();
    const dismissals = tracker.listImpressions().map(({ text }) => ({ query, text }));
    this.#dismissals.editItems((items) => items.push(...dismissals));
    this.reportImpressions();
    this.clearList();
  }

  /** Discards the record of dismissed suggestions. */
  clearDismissals() {
    this.#dismissals.clearItems();
  }

  /** Moves focus to the list's container, which outlives the list. */
  focusContainer() {
    const container = this.#findContainer();
    container.tabIndex = -1;
    container.focus({ preventScroll: true });
  }

  #findContainer() {
    return this.#options.related ? document.querySelector(this.#options.related) : null;
  }

  #renderList(query, response) {
    const { suggestions, correction, request_id: requestId } = response;
    const container = this.#findContainer();
    if (!container) return;
    if (correction) {
      const button = this.#renderButton({ text: correction }, () => {});
      const label = getLabel(this.#options, "correction");
      container.append(createElement("p", { class: "fmn-correction" }, label, " ", button));
    }
    const items = suggestions.map((suggestion, index) => ({
      text: suggestion.text,
      element: this.#renderButton(suggestion, () => tracker.markSeen(index)),
    }));
    const tracker = new ImpressionTracker(items);
    this.#list = { query, requestId, tracker, reportedCount: 0 };
    if (items.length) {
      container.append(createElement(
        "ul",
        { class: "fmn-related", "aria-label": getLabel(this.#options, "related") },
        ...items.map(({ element }) => createElement("li", {}, element)),
      ));
    }
    emitEvent("related", { query, ...response });
  }

  #renderButton(suggestion, markSeen) {
    const attributes = { type: "button", "data-source": suggestion.source ?? "" };
    const button = createElement("button", attributes, renderHighlights(suggestion));
    button.addEventListener("click", (event) => {
      if (event.detail > 1) return; // The first click of the two was on the previous list or page.
      suppressDoubleClick(event);
      markSeen();
      this.#onChoose(suggestion.text, event);
    });
    return button;
  }
}
