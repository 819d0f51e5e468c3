import { createElement, emitEvent, renderHighlights, suppressDoubleClick } from "./dom.js";
import { ImpressionTracker } from "./impressions.js";
import { getLabel } from "./labels.js";
import { isSameQuery, MAX_TEXT_LENGTH, normalizeQuery } from "./query.js";

const NO_OPTION = -1;
const POPUP_GAP_PX = 4;
const MIN_POPUP_WIDTH_PX = 280;
const MIN_POPUP_HEIGHT_PX = 130;
let comboboxCount = 0;

/** Makes `input` an ARIA combobox with list autocomplete, whose options come from `client`. */
export class Combobox {
  #input;
  #client;
  #options;
  #listbox;
  #list = null; // The displayed list: its prefix, request id, items and tracker.
  #recentLists = []; // The last list that was seen, and the one after it.
  #activeIndex = NO_OPTION;
  #typedText = "";
  #request = null;
  #popupListeners = null;
  #isComposing = false;
  #isSettingValue = false;

  constructor(input, client, options) {
    this.#input = input;
    this.#client = client;
    this.#options = options;
    // As a popover it is in the top layer, where no ancestor can clip it.
    this.#listbox = createElement("div", {
      id: `fmn-completions-${++comboboxCount}`,
      class: "fmn-completions",
      role: "listbox",
      popover: "manual",
      tabindex: -1,
      "aria-label": getLabel(options, "completions"),
    });
    this.#insertListbox();
    input.removeAttribute("list");
    input.setAttribute("role", "combobox");
    input.setAttribute("autocomplete", "off");
    input.setAttribute("aria-autocomplete", "list");
    input.setAttribute("aria-controls", this.#listbox.id);
    input.setAttribute("aria-expanded", false);
    if (!input.labels.length && !input.matches("[aria-label], [aria-labelledby], [title]")) {
      input.setAttribute("aria-label", getLabel(options, "search"));
    }

    // Android's keyboards compose every word, so completions cannot wait for a composition's end.
    input.addEventListener("input", () => this.#isSettingValue || this.#requestList());
    input.addEventListener("compositionstart", () => { this.#isComposing = true; });
    input.addEventListener("compositionend", () => { this.#isComposing = false; });
    input.addEventListener("keydown", (event) => this.#handleKey(event));
    input.addEventListener("focus", () => input.value || this.#requestList());
    input.addEventListener("click", () => this.#list || this.#request || this.#requestList());
    input.addEventListener("blur", () => this.closeList());
    // The input keeps focus.
    this.#listbox.addEventListener("mousedown", (event) => event.preventDefault());
    if (document.activeElement === input && input.value !== input.defaultValue) this.#requestList();
  }

  /** Searches for `query` as if the user had typed it and pressed Enter. */
  submitQuery(query) {
    const { form } = this.#input;
    if (this.#isComposing) {
      // Blurring ends the composition, which would otherwise overwrite the value.
      this.#input.blur();
      this.#setValue(query);
      this.#input.focus();
    }
    this.#setValue(query);
    this.closeList();
    const button = [...form.elements].find(({ type }) => type === "submit");
    form.requestSubmit(button?.disabled ? undefined : button);
  }

  /** Closes the popup, and returns the `completions` field for the search for `query`, if any. */
  finishInput(query) {
    this.closeList();
    const reports = this.#recentLists.splice(0).map(({ prefix, requestId, tracker }) => (
      { prefix, request_id: requestId, shown: tracker.listImpressions(query) }
    ));
    // A list for text that the user has since deleted did not lead to this search.
    return reports.findLast(({ shown }) => shown.some(({ clicked }) => clicked))
      ?? reports.findLast(({ prefix, shown }) =>
        shown.length && normalizeQuery(query).startsWith(normalizeQuery(prefix)));
  }

  /** Hides the popup, and cancels the request for a new list. */
  closeList() {
    this.#cancelRequest();
    this.#clearList();
  }

  #handleKey(event) {
    // These keys belong to the input method. Safari ends the composition first, and reports 229.
    if (event.isComposing || event.keyCode === 229) {
      if (event.key === "Enter") event.preventDefault();
      return;
    }
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step && !event.ctrlKey && !event.metaKey && !event.shiftKey) {
      event.preventDefault();
      if (event.altKey && step < 0) this.closeList();
      else if (!this.#list) this.#requestList(event.altKey ? 0 : step);
      else if (!event.altKey) this.#moveSelection(step);
    } else if (event.key === "Escape") {
      // The default would also clear a search input, or close a dialog around it.
      if (this.#list) event.preventDefault();
      if (this.#activeIndex !== NO_OPTION) this.#setValue(this.#typedText);
      this.closeList();
    } else if (["ArrowLeft", "ArrowRight", "Home", "End"].includes(event.key)) {
      this.#typedText = this.#input.value;
      this.#selectOption(NO_OPTION);
    }
  }

  /** Shows the completions of the input's text, and then moves the selection by `step`. */
  async #requestList(step = 0) {
    this.#cancelRequest();
    this.#selectOption(NO_OPTION);
    const prefix = this.#typedText = this.#input.value;
    if (prefix.length > MAX_TEXT_LENGTH || document.activeElement !== this.#input) {
      return this.#clearList();
    }
    const { signal } = this.#request = new AbortController();
    try {
      const { completionCount: k, scope } = this.#options;
      const parameters = { prefix, k, ...(scope && { scope }) };
      const response = await this.#client.getList("complete", parameters, signal);
      if (signal.aborted) return;
      this.#request = null;
      this.#renderList(prefix, response);
      if (step && this.#list) this.#moveSelection(step);
    } catch (error) {
      if (signal.aborted) return;
      this.closeList();
      emitEvent("error", error);
    }
  }

  #cancelRequest() {
    this.#request?.abort();
    this.#request = null;
  }

  #renderList(prefix, { suggestions, correction, request_id: requestId }) {
    const isCorrection = ({ text }) => Boolean(correction) && isSameQuery(text, correction);
    if (correction && !suggestions.some(isCorrection)) suggestions.unshift({ text: correction });
    if (!suggestions.length) return this.#clearList();
    const items = suggestions.map((suggestion, index) => ({
      text: suggestion.text,
      element: this.#renderOption(suggestion, index, isCorrection(suggestion)),
    }));
    this.#list?.tracker.stopTracking();
    this.#listbox.replaceChildren(...items.map(({ element }) => element));
    this.#listbox.scrollTop = 0;
    this.#list = { prefix, requestId, items, tracker: new ImpressionTracker(items) };
    const seenList = this.#recentLists.findLast(({ tracker }) => tracker.listImpressions().length);
    this.#recentLists = seenList ? [seenList, this.#list] : [this.#list];
    this.#showPopup();
  }

  #renderOption(suggestion, index, isCorrection) {
    const option = createElement("div", {
      id: `${this.#listbox.id}-${index}`,
      role: "option",
      "aria-selected": false,
      "data-source": suggestion.source ?? "",
    }, renderHighlights(suggestion));
    if (isCorrection) {
      option.prepend(createElement("small", {}, getLabel(this.#options, "correction")), " ");
    }
    // As an attribute without a value, the option is an empty string.
    const showsCategory = [true, "", "true"].includes(this.#options.showCategories);
    if (showsCategory && suggestion.category && !isSameQuery(suggestion.category, suggestion.text)) {
      const label = `${getLabel(this.#options, "category")} `;
      const name = createElement("bdi", {}, suggestion.category);
      option.append(" ", createElement("small", { class: "fmn-category" }, label, name));
    }
    option.addEventListener("click", (event) => {
      suppressDoubleClick(event);
      this.#list.tracker.markSeen(index);
      this.submitQuery(suggestion.text);
      if (event.pointerType === "touch") this.#input.blur(); // Hides the on-screen keyboard.
    });
    return option;
  }

  #clearList() {
    this.#selectOption(NO_OPTION);
    this.#list?.tracker.stopTracking();
    this.#list = null;
    this.#popupListeners?.abort();
    this.#popupListeners = null;
    if (this.#listbox.matches(":popover-open")) this.#listbox.hidePopover();
    this.#listbox.replaceChildren();
    this.#input.setAttribute("aria-expanded", false);
  }

  #insertListbox() {
    // A field named "after" would shadow the form's own method.
    Element.prototype.after.call(this.#input.form, this.#listbox);
  }

  #showPopup() {
    if (!this.#popupListeners) {
      if (!this.#listbox.isConnected) this.#insertListbox();
      this.#listbox.showPopover();
      this.#input.setAttribute("aria-expanded", true);
      const { signal } = this.#popupListeners = new AbortController();
      for (const target of [window, visualViewport]) {
        for (const type of ["scroll", "resize"]) {
          target.addEventListener(type, () => this.#positionPopup(), { capture: true, signal });
        }
      }
    }
    this.#positionPopup();
  }

  /** Puts the popup below the input, or above it if only that fits, inside the visual viewport. */
  #positionPopup() {
    const input = this.#input.getBoundingClientRect();
    const { offsetLeft, offsetTop, width: viewportWidth, height: viewportHeight } = visualViewport;
    const heightBelow = offsetTop + viewportHeight - input.bottom - 2 * POPUP_GAP_PX;
    const heightAbove = input.top - offsetTop - 2 * POPUP_GAP_PX;
    const isAbove = heightBelow < MIN_POPUP_HEIGHT_PX && heightAbove > heightBelow;
    const width = Math.min(Math.max(input.width, MIN_POPUP_WIDTH_PX), viewportWidth);
    const left = Math.max(offsetLeft, Math.min(input.left, offsetLeft + viewportWidth - width));
    Object.assign(this.#listbox.style, {
      left: `${left}px`,
      width: `${width}px`,
      top: `${isAbove ? input.top - POPUP_GAP_PX : input.bottom + POPUP_GAP_PX}px`,
      translate: isAbove ? "0 -100%" : "",
      maxHeight: `${isAbove ? heightAbove : heightBelow}px`,
    });
  }

  #moveSelection(step) {
    this.#cancelRequest(); // A new list would replace the one that the user is choosing from.
    const { items, tracker } = this.#list;
    const positionCount = items.length + 1; // The typed text has a position too.
    this.#selectOption((this.#activeIndex + 1 + step + positionCount) % positionCount - 1);
    const item = items[this.#activeIndex];
    this.#setValue(item?.text ?? this.#typedText);
    if (!item) return;
    item.element.scrollIntoView({ block: "nearest" });
    tracker.markSeen(this.#activeIndex);
  }

  #selectOption(index) {
    this.#list?.items[this.#activeIndex]?.element.setAttribute("aria-selected", false);
    this.#activeIndex = index;
    const option = this.#list?.items[index]?.element;
    option?.setAttribute("aria-selected", true);
    if (option) this.#input.setAttribute("aria-activedescendant", option.id);
    else this.#input.removeAttribute("aria-activedescendant");
  }

  /** Sets the input's text so that a framework which controls the input sees the change. */
  #setValue(text) {
    this.#isSettingValue = true;
    // React shadows `value` on the element, and ignores an event that follows its own setter.
    Reflect.set(HTMLInputElement.prototype, "value", text, this.#input);
    this.#input.dispatchEvent(new Event("input", { bubbles: true }));
    this.#isSettingValue = false;
  }
}
