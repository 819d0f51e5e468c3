import { emitEvent } from "./dom.js";
import { isSameQuery } from "./query.js";
import { StoredList } from "./storage.js";

const MAX_SEARCHES = 20;
const MAX_PENDING_UPDATES = 20;
// The service refuses a token's events after an hour.
const MAX_SEARCH_AGE_MS = 55 * 60_000;
// A search that no token has identified for this long may have been another visitor's.
const MAX_UNIDENTIFIED_AGE_MS = 30_000;

const createId = () => Math.random().toString(36).slice(2);

/**
 * Posts searches and their updates through `client`, at least once. A search is in the scope
 * that `options` had when it started.
 *
 * The tab's recent searches are in sessionStorage under `storageKey`, so the next page can update
 * one, and can resend what was not acknowledged. A search's visitor and time are fixed before it
 * is first posted, which makes every post idempotent.
 */
export class EventReporter {
  #client;
  #options;
  #searches;
  #requestsByUpdateId = new Map();

  constructor(client, options, storageKey) {
    this.#client = client;
    this.#options = options;
    this.#searches = new StoredList(storageKey, MAX_SEARCHES, ({ startedAt, visitor }) =>
      Date.now() - startedAt < (visitor ? MAX_SEARCH_AGE_MS : MAX_UNIDENTIFIED_AGE_MS));
  }

  /** Records a new search for `query`, with further event `fields`. */
  addSearch(query, fields = {}) {
    const updates = [{ id: createId(), fields }];
    const search = { query, scope: this.#getScope(), startedAt: Date.now(), updates };
    this.#searches.editItems((searches) => searches.push(search));
  }

  /**
   * Returns whether the latest search, or with `includeEarlier` any recent one, is for `query` in
   * the current scope.
   */
  hasSearch(query, includeEarlier) {
    const searches = this.#searches.readItems().slice(includeEarlier ? 0 : -1);
    const scope = this.#getScope();
    return searches.some((search) => isSameQuery(search.query, query) && search.scope === scope);
  }

  /** Adds the event `fields` to the latest search for `query`, if there is one. */
  updateSearch(query, fields) {
    this.#searches.editItems((searches) => {
      const matches = searches.filter((search) => isSameQuery(search.query, query));
      const inScope = matches.findLast(({ scope }) => scope === this.#getScope());
      const updates = (inScope ?? matches.at(-1))?.updates;
      if (updates?.length < MAX_PENDING_UPDATES) updates.push({ id: createId(), fields });
    });
  }

  /** Discards all searches, posted or not. */
  clearSearches() {
    this.#searches.clearItems();
  }

  /** Posts the pending updates, and resolves when all have been answered. It never rejects. */
  async flushUpdates() {
    if (!this.#searches.readItems().some((search) => search.updates.length)) return;
    try {
      const visitor = await this.#client.getVisitor();
      if (!visitor) return this.clearSearches();
      this.#assignVisitor(visitor, await this.#client.getClockOffset());
      for (const search of this.#searches.readItems()) this.#postUpdates(search);
      await Promise.all(this.#requestsByUpdateId.values());
    } catch (error) {
      emitEvent("error", error);
    }
  }

  #getScope() {
    return this.#options.scope ? String(this.#options.scope) : undefined;
  }

  /** Fixes the visitor and time of new searches, and discards those of any other visitor. */
  #assignVisitor(visitor, clockOffsetMs) {
    this.#searches.editItems((searches) => {
      for (const search of searches.splice(0)) {
        search.visitor ??= visitor;
        search.time ??= new Date(search.startedAt + clockOffsetMs).toISOString();
        if (JSON.stringify(search.visitor) === JSON.stringify(visitor)) searches.push(search);
      }
    });
  }

  #postUpdates({ query, scope, visitor, time, updates }) {
    const unsent = updates.filter(({ id }) => !this.#requestsByUpdateId.has(id));
    if (!unsent.length) return;
    const ids = unsent.map(({ id }) => id);
    const removeUpdates = () => this.#searches.editItems((searches) => {
      for (const search of searches) {
        search.updates = search.updates.filter(({ id }) => !ids.includes(id));
      }
    });
    const request = this.#client
      .postEvents(unsent.map(({ fields }) => ({ ...fields, ...visitor, query, scope, time })))
      .then((receipt) => {
        removeUpdates();
        emitEvent("report", { query, dropped: receipt.events[0].dropped });
      }, (error) => {
        if (!error.isTransient) removeUpdates();
        emitEvent("error", error);
      })
      .finally(() => ids.forEach((id) => this.#requestsByUpdateId.delete(id)));
    for (const id of ids) this.#requestsByUpdateId.set(id, request);
  }
}
