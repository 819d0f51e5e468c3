import { emitEvent } from "./dom.js";
import { SearchBox } from "./search-box.js";
import { addStyles } from "./styles.js";

const scriptElement = document.currentScript;

/** Creates `fmnSearchBox` from the script tag's attributes, once the page is parsed and shown. */
function startSearchBox() {
  if (document.readyState === "loading") {
    document.addEventListener("DOMContentLoaded", startSearchBox, { once: true });
  } else if (document.prerendering) {
    document.addEventListener("prerenderingchange", startSearchBox, { once: true });
  } else if (!window.fmnSearchBox) {
    addStyles();
    window.fmnSearchBox = new SearchBox(new URL(".", scriptElement.src), scriptElement.dataset);
    emitEvent("ready", window.fmnSearchBox);
  }
}

// An older browser keeps the plain form.
if (HTMLElement.prototype.showPopover && AbortSignal.any) startSearchBox();
