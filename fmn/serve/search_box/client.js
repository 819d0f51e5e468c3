const REQUEST_TIMEOUT_MS = 5000;
const TOKEN_REFRESH_MARGIN_MS = 30_000;
// The Date header is truncated to seconds, and a server may cache it for one more.
const DATE_HEADER_LAG_MS = 1000;
const CLOCK_TOLERANCE_MS = 3000;
// Browsers allow 64 KiB for all requests that outlive a page. A character takes up to 3 bytes.
const MAX_KEEPALIVE_LENGTH = 10_000;

/** A failed request. `status` is the HTTP status, or 0 if no response arrived. */
export class ServiceError extends Error {
  constructor(message, status = 0) {
    super(message);
    this.status = status;
  }

  /** Whether the same request may succeed later. */
  get isTransient() {
    return [0, 401, 408, 429].includes(this.status) || this.status >= 500;
  }
}

/**
 * Calls the service at `baseUrl`. `getToken` resolves to `{token, user}`. Only the playground sets
 * `user`, since its credential may be the API key, which names no visitor.
 */
export class ServiceClient {
  #baseUrl;
  #getToken;
  #credential = null; // A promise, which concurrent requests share.
  #clockOffsetMs = null;

  constructor(baseUrl, getToken) {
    this.#baseUrl = baseUrl;
    this.#getToken = getToken;
  }

  /** Makes the next request fetch a new token. */
  discardToken() {
    this.#credential = null;
  }

  /** Resolves to the visitor's strongest id as an event names it, or to null without a token. */
  async getVisitor() {
    return (await this.#getCredential()).visitor;
  }

  /** Resolves to the milliseconds by which the service's clock is ahead of the browser's. */
  async getClockOffset() {
    if (this.#clockOffsetMs === null) await this.#fetchResponse("healthz", {});
    return this.#clockOffsetMs ?? 0;
  }

  /** Resolves to the response of the list `route` for `parameters`. `signal` aborts it. */
  getList(route, parameters, signal) {
    const buildPath = (user) =>
      `v1/${route}?${new URLSearchParams({ ...parameters, ...(user && { user }) })}`;
    return this.#sendRequest(buildPath, { signal });
  }

  /** Posts `events`, even if the page unloads meanwhile, and resolves to the receipt. */
  postEvents(events) {
    // A lone surrogate is not valid in JSON that the service parses.
    const body = JSON.stringify({ events }, (_, value) => value?.toWellFormed?.() ?? value);
    const keepalive = body.length <= MAX_KEEPALIVE_LENGTH;
    return this.#sendRequest(() => "v1/events", { method: "POST", body, keepalive });
  }

  async #sendRequest(buildPath, options, canRetry = true) {
    const { token, user, source } = await this.#getCredential();
    const headers = token ? { Authorization: `Bearer ${token}` } : {};
    const response = await this.#fetchResponse(buildPath(user), { ...options, headers });
    if (response.status === 401 && canRetry) {
      if (this.#credential === source) this.discardToken();
      return this.#sendRequest(buildPath, options, false);
    }
    const body = await response.json().catch(() => null);
    if (response.ok && body) return body;
    const message = body?.detail?.[0]?.msg ?? body?.detail ?? `HTTP ${response.status}`;
    throw new ServiceError(message, response.ok ? 0 : response.status);
  }

  async #fetchResponse(path, { signal, ...options }) {
    const signals = [AbortSignal.timeout(REQUEST_TIMEOUT_MS), ...(signal ? [signal] : [])];
    const response = await fetch(new URL(path, this.#baseUrl), {
      ...options, credentials: "same-origin", signal: AbortSignal.any(signals),
    }).catch(() => {
      throw new ServiceError("The suggestion service is unreachable.");
    });
    const offsetMs = Date.parse(response.headers.get("Date")) + DATE_HEADER_LAG_MS - Date.now();
    this.#clockOffsetMs = Math.abs(offsetMs) > CLOCK_TOLERANCE_MS ? offsetMs : 0;
    return response;
  }

  async #getCredential(canRefresh = true) {
    const source = this.#credential ??= this.#fetchCredential();
    try {
      const credential = await source;
      const remainingMs = credential.expiresAt - Date.now() - (this.#clockOffsetMs ?? 0);
      const isExpiring = remainingMs < TOKEN_REFRESH_MARGIN_MS
        && Date.now() - credential.fetchedAt > TOKEN_REFRESH_MARGIN_MS;
      if (!isExpiring || !canRefresh) return { ...credential, source };
    } catch (error) {
      if (this.#credential === source) this.discardToken();
      throw new ServiceError(`Cannot get a token: ${error.message}`);
    }
    if (this.#credential === source) this.discardToken();
    return this.#getCredential(false);
  }

  async #fetchCredential() {
    const { token, user } = await this.#getToken(AbortSignal.timeout(REQUEST_TIMEOUT_MS));
    const { exp = Infinity, sub, anonymous_id, session_id } = decodeClaims(token);
    const ids = Object.entries({ user: user ?? sub, anonymous_id, session_id });
    const strongestId = ids.find(([, id]) => id);
    const visitor = strongestId ? Object.fromEntries([strongestId]) : null;
    return { token, user, visitor, expiresAt: exp * 1000, fetchedAt: Date.now() };
  }
}

/** Returns the claims of `token`, or none if it is not a JSON Web Token. */
function decodeClaims(token) {
  try {
    const payload = atob(token.split(".")[1].replaceAll("-", "+").replaceAll("_", "/"));
    const bytes = Uint8Array.from(payload, (character) => character.charCodeAt(0));
    return JSON.parse(new TextDecoder().decode(bytes)) ?? {};
  } catch {
    return {};
  }
}
