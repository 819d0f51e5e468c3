const FEEDBACK_LABELS = {
  typed: "searched",
  suggestion_clicked: "clicked suggestion",
  suggestion_ignored: "ignored suggestion",
  result_clicked: "clicked result",
  result_skipped: "skipped result",
  profile: "profile",
};
const OUTAGE_NOTICE = "The service is not responding. This page reconnects when it is back.";
const RECONNECT_INTERVAL_MS = 1000;
const REQUEST_TIMEOUT_MS = 5000;

const searchBox = window.fmnSearchBox;
const getElement = (id) => document.getElementById(id);
let user = "";
let query = "";
let memoryRequest = null;
let reconnectTimerId = null;

/** Strings become text nodes, so user input is never parsed as markup. */
function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function showNotice(message) {
  getElement("notice").textContent = reconnectTimerId ? OUTAGE_NOTICE : message;
}

/** Shows `error`. One without an HTTP status, or with a server error's, starts reconnecting. */
function showError({ status, message }) {
  if ([401, 403].includes(status)) getElement("key-field").hidden = false;
  if (!status || status >= 500) reconnectTimerId ??= setTimeout(reconnect, RECONNECT_INTERVAL_MS);
  showNotice(message);
}

async function reconnect() {
  try {
    await sendRequest("GET", "attention", { user });
  } catch ({ status }) {
    if (!status || status >= 500) {
      reconnectTimerId = setTimeout(reconnect, RECONNECT_INTERVAL_MS);
      return;
    }
  }
  reconnectTimerId = null;
  showNotice("");
  await Promise.all([refreshRelated(), refreshMemory()]);
}

async function sendRequest(method, route, parameters) {
  const credential = getElement("key").value;
  const response = await fetch(`v1/${route}?${new URLSearchParams(parameters)}`, {
    method,
    headers: credential ? { Authorization: `Bearer ${credential}` } : {},
    signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS),
  });
  if (response.ok) return response.status === 204 ? null : response.json();
  const { detail } = await response.json().catch(() => ({ detail: response.statusText }));
  const message = Array.isArray(detail) ? `${detail[0].loc.at(-1)}: ${detail[0].msg}` : detail;
  throw Object.assign(new Error(message), { status: response.status });
}

function showRelatedStatus(message, canIgnore = false) {
  getElement("related-status").textContent = message;
  getElement("ignore").ariaDisabled = !canIgnore; // `disabled` would drop the button's focus.
}

function refreshRelated() {
  showRelatedStatus(query ? "" : "Search to see related searches.");
  return searchBox.showSearch(query);
}

/**
 * Shows the whole memory. The network does not read the current search's own feedback, so those
 * slots appear only in the response for an empty query, and have no weight yet.
 */
async function refreshMemory() {
  const request = memoryRequest = Symbol();
  const q = query;
  try {
    const [stored, attended = stored] = await Promise.all(
      [...new Set(["", q])].map((text) => sendRequest("GET", "attention", { q: text, user })),
    );
    if (request !== memoryRequest) return;
    const getSlotKey = (slot) => JSON.stringify([slot.time, slot.kind, slot.action]);
    const weights = new Map(attended.slots.map((slot) => [getSlotKey(slot), slot.weight]));
    const maxWeight = Math.max(...weights.values());
    getElement("memory").replaceChildren(...stored.slots.toReversed().map(
      (slot) => renderSlot(slot, weights.get(getSlotKey(slot)), maxWeight),
    ));
    getElement("memory-caption").replaceChildren(...(stored.slots.length
      ? ["Newest first, with the network's attention", ...(q ? [" for ", renderText(q)] : [])]
      : ["Nothing yet."]));
    getElement("release").textContent = `Release ${stored.release}`;
  } catch (error) {
    if (request === memoryRequest) showError(error);
  }
}

const renderText = (text) => createElement("bdi", {}, text);

function renderSlot({ query: sourceQuery, action, kind, signal }, weight, maxWeight) {
  const origin = sourceQuery === action
    ? []
    : [kind === "profile" ? ": " : " after ", renderText(sourceQuery)];
  const description = createElement("small", {}, FEEDBACK_LABELS[kind], ...origin);
  const attention = weight === undefined
    ? [createElement("small", { className: "unread" }, "not read yet")]
    : [
      createElement("progress", { value: weight, max: maxWeight, ariaLabel: "Attention" }),
      createElement("span", {}, `${(100 * weight).toFixed(1)}%`),
    ];
  return createElement(
    "li",
    { className: signal > 0 ? "positive" : "ignored" },
    createElement("div", {}, renderText(action), description),
    ...attention,
  );
}

/** Switches to the user `name`, or to a new one. Nothing of the previous user stays on the page. */
function selectUser(name) {
  user = getElement("user").value = name || `playground-${Math.random().toString(36).slice(2, 8)}`;
  query = getElement("query").value = "";
  localStorage.setItem("fmn-user", user);
  sessionStorage.setItem("fmn-credential", getElement("key").value);
  searchBox.resetVisitor();
  getElement("memory").replaceChildren();
  getElement("memory-caption").replaceChildren();
  showNotice("");
  refreshRelated();
  refreshMemory();
}

/** Moves the credential that `fmn serve` puts in its link from the address bar to this tab. */
function loadCredential() {
  const fragment = new URLSearchParams(location.hash.slice(1));
  history.replaceState(null, "", location.pathname + location.search);
  getElement("key").value =
    fragment.get("credential") ?? sessionStorage.getItem("fmn-credential") ?? "";
  selectUser(fragment.get("user") ?? localStorage.getItem("fmn-user"));
}

searchBox.configure({ getToken: () => ({ token: getElement("key").value, user }) });
document.addEventListener("fmn:error", ({ detail }) => showError(detail));
document.addEventListener("fmn:report", ({ detail }) => {
  if (detail.dropped && detail.query === query) {
    showNotice(`This search was not stored: ${detail.dropped}.`);
  }
  refreshMemory();
});
document.addEventListener("fmn:related", ({ detail: { suggestions } }) => {
  const message = suggestions.length
    ? "Click a suggestion, type one, or ignore them all. Each adds feedback to the memory."
    : "No related searches for this query.";
  showRelatedStatus(message, suggestions.length > 0);
});
getElement("search").onsubmit = (event) => {
  event.preventDefault();
  if (!getElement("query").value.trim()) return;
  query = getElement("query").value.trim();
  showNotice("");
  showRelatedStatus("");
};
getElement("user").onchange = getElement("key").onchange =
  () => selectUser(getElement("user").value);
getElement("new-user").onclick = () => selectUser("");
getElement("novel").onchange = ({ target }) => {
  searchBox.configure({ novel: target.checked });
  refreshRelated();
};
getElement("scope").onchange = ({ target }) => {
  searchBox.configure({ scope: target.value.trim() });
  showNotice("");
  refreshRelated();
};
getElement("ignore").onclick = ({ target }) => {
  if (target.ariaDisabled === "true") return;
  searchBox.dismissRelated();
  showRelatedStatus("Ignored. Search again to see what changes.");
};
getElement("erase").onclick = async () => {
  if (!confirm(`Permanently erase the search history of ${user}?`)) return;
  await sendRequest("DELETE", "users", { user }).then(() => selectUser(user), showError);
};
window.onhashchange = loadCredential;
loadCredential();
