const DOUBLE_TAP_MS = 400;

/** Creates a `tag` element. Strings among `children` become text nodes, never markup. */
export function createElement(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/** Renders `text` with a `mark` for each of `highlights`: [start, end) in code points. */
export function renderHighlights({ text, highlights = [] }) {
  const codePoints = [...text];
  const element = createElement("bdi", {});
  let offset = 0;
  for (const [start, end] of highlights) {
    const match = createElement("mark", {}, codePoints.slice(start, end).join(""));
    element.append(codePoints.slice(offset, start).join(""), match);
    offset = end;
  }
  element.append(codePoints.slice(offset).join(""));
  return element;
}

/** Dispatches `fmn:NAME` with `detail` on the document. */
export function emitEvent(name, detail) {
  document.dispatchEvent(new CustomEvent(`fmn:${name}`, { detail }));
}

/**
 * Cancels the rest of a double click that starts with `firstClick`. The clicked list is replaced
 * at once, so the second click would activate whatever is then under the pointer.
 */
export function suppressDoubleClick(firstClick) {
  const listeners = new AbortController();
  const cancelRepeat = (event) => {
    // Safari on iOS counts every tap as a first click.
    const isDoubleTap = firstClick.pointerType === "touch"
      && event.timeStamp - firstClick.timeStamp < DOUBLE_TAP_MS;
    if (event.detail > 1 || isDoubleTap) {
      event.preventDefault();
      event.stopImmediatePropagation();
    } else if (event.type === "mousedown") {
      listeners.abort();
    }
  };
  for (const type of ["mousedown", "click", "dblclick"]) {
    // A click without a count comes from the keyboard or a script.
    const listener = (event) => event.detail && cancelRepeat(event);
    window.addEventListener(type, listener, { capture: true, signal: listeners.signal });
  }
}
