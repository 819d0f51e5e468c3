import { isSameQuery } from "./query.js";

const SAMPLE_INTERVAL_MS = 100;
const MIN_VISIBLE_MS = 300;

/** Tracks which of `items`, each `{text, element}`, the user has had time to see. */
export class ImpressionTracker {
  #items;
  #seenItems = new Set();
  #visibleSince = new Map(); // Holds the unseen items that intersect the viewport.
  #observer;
  #timerId = null;

  constructor(items) {
    this.#items = items;
    // The observer only limits sampling to the time when an item may be visible.
    this.#observer = new IntersectionObserver((entries) => {
      for (const { target, isIntersecting } of entries) {
        const item = items.find(({ element }) => element === target);
        if (isIntersecting) this.#visibleSince.set(item, null);
        else this.#visibleSince.delete(item);
      }
      this.#sampleVisibility();
    });
    for (const { element } of items) this.#observer.observe(element);
  }

  /** Stops sampling. The impressions so far stay, and a last visible item can still be typed. */
  stopTracking() {
    this.#observer.disconnect();
    clearTimeout(this.#timerId);
  }

  /** Counts the item at `index` as seen, since the user has selected it. */
  markSeen(index) {
    this.#seenItems.add(this.#items[index]);
  }

  /** Counts the items that are visible now as seen, since the user has acted on the whole list. */
  markVisibleSeen() {
    for (const item of this.#items) if (isVisible(item.element)) this.#seenItems.add(item);
  }

  /**
   * Returns the seen items in display order, as `{text, clicked}`. The one that equals
   * `nextQuery` counts as clicked, whether the user chose it or typed it.
   */
  listImpressions(nextQuery = "") {
    const isTaken = (item) => isSameQuery(item.text, nextQuery);
    const isSeen = (item) =>
      this.#seenItems.has(item) || (isTaken(item) && this.#visibleSince.get(item));
    return this.#items.filter(isSeen).map((item) => ({ text: item.text, clicked: isTaken(item) }));
  }

  #sampleVisibility() {
    clearTimeout(this.#timerId);
    const now = performance.now();
    for (const [item, since] of this.#visibleSince) {
      if (!isVisible(item.element)) {
        this.#visibleSince.set(item, null);
      } else if (since === null) {
        this.#visibleSince.set(item, now);
      } else if (now - since >= MIN_VISIBLE_MS) {
        this.#seenItems.add(item);
        this.#visibleSince.delete(item);
        this.#observer.unobserve(item.element);
      }
    }
    if (this.#visibleSince.size) {
      this.#timerId = setTimeout(() => this.#sampleVisibility(), SAMPLE_INTERVAL_MS);
    }
  }
}

/** Returns whether the center of `element` is on screen, and is neither clipped nor covered. */
function isVisible(element) {
  const { left, top, width, height } = element.getBoundingClientRect();
  const [x, y] = [left + width / 2, top + height / 2];
  // The visual viewport excludes an on-screen keyboard.
  const { offsetLeft, offsetTop, width: viewportWidth, height: viewportHeight } = visualViewport;
  return !document.hidden
    && x >= offsetLeft && x <= offsetLeft + viewportWidth
    && y >= offsetTop && y <= offsetTop + viewportHeight
    && element.contains(document.elementFromPoint(x, y));
}
