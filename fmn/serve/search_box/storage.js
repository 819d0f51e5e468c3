/** The last `maxLength` items of a list that a tab's pages share, in sessionStorage under `key`. */
export class StoredList {
  #key;
  #maxLength;
  #isCurrent;
  #fallbackItems = null; // Replaces sessionStorage once that has failed.

  /** Items for which `isCurrent` is false have expired. */
  constructor(key, maxLength, isCurrent = () => true) {
    this.#key = key;
    this.#maxLength = maxLength;
    this.#isCurrent = isCurrent;
  }

  /** Returns the items. They are not cached: other pages edit them while this is in the bfcache. */
  readItems() {
    try {
      const items = this.#fallbackItems ?? JSON.parse(sessionStorage.getItem(this.#key)) ?? [];
      return items.filter(this.#isCurrent);
    } catch {
      return []; // Storage is blocked, or its value is corrupt.
    }
  }

  /** Calls `edit` with the array of items, and stores the array afterwards. */
  editItems(edit) {
    const items = this.readItems();
    edit(items);
    items.splice(0, items.length - this.#maxLength);
    try {
      sessionStorage.setItem(this.#key, JSON.stringify(items));
      this.#fallbackItems = null;
    } catch {
      this.#fallbackItems = items;
    }
  }

  /** Removes all items. */
  clearItems() {
    this.editItems((items) => items.splice(0));
  }
}
