// Paths, URLs and requests. XMLHttpRequest, since it alone tells an upload's progress and parses a page.

import { site } from "./dom.js";

const UNREACHABLE = "The server does not answer. Wait a moment, and try again.";
/**
 * By the server's code, or else by status. Its own words are for programmers.
 * @type {Record<string, string>}
 */
const MESSAGES = {
  0: "The server cannot be reached. Check your connection, and try again.",
  413: "A proxy refuses requests of this size. Tell the server's administrator.",
  423: "Another program has locked it. Close it there, and try again.",
  502: UNREACHABLE,
  503: UNREACHABLE,
  504: UNREACHABLE,
  already_exists: "That name is taken. Choose another.",
  corrupt: "It is damaged on the server. Tell its administrator.",
  denied: "You do not have access for that. Ask whoever gave you access.",
  is_directory: "A folder has that name. Choose another.",
  not_directory: "A file has taken the folder's place. Choose another folder.",
  not_found: "It is no longer there. It may have been moved or deleted.",
  parent_missing: "The folder is no longer there. Choose another.",
  precondition_failed: "Something there has changed since the page showed it. Look again before you repeat this.",
  storage_full: "The server is full. Tell its administrator.",
  unavailable: UNREACHABLE,
};
const MAX_SILENCE_MS = 120_000;

export class Failure extends Error {
  /**
   * @param {number} status 0 if no answer came.
   * @param {{code?: string, detail?: string}} problem
   * @param {string} user Whom the request was for.
   */
  constructor(status, { code, detail } = {}, user = "") {
    detail ||= `the server answered ${status}; try again`;
    const signedOut = `You are signed out${user && `, or someone else has signed in`}. Sign in ${user ? `as ${user}` : "again"} in another tab and try again, or reload this page.`;
    super(status === 401 ? signedOut : (MESSAGES[code ?? status] ?? `${detail[0].toUpperCase()}${detail.slice(1)}.`));
    this.status = status;
    this.code = code;
  }

  /** Whether the same request may succeed later. */
  get passes() {
    return [0, 408, 429, 502, 503, 504].includes(this.status);
  }
}

/** The page itself has found that what it showed is no longer so. */
export class Outdated extends Failure {
  constructor() {
    super(412, { code: "precondition_failed" });
  }
}

/**
 * What every request for data carries.
 * @param {string} user
 * @returns {Record<string, string>}
 */
export function ownHeaders(user) {
  return {
    Accept: "application/json",
    // This keeps the browser from asking for a password itself.
    ...(!site().byBasic && { "X-Requested-With": "cassdav" }),
    // All tabs share one session, so it may be another's by now.
    ...(user && { "X-Cassdav-User": encodeURIComponent(user) }),
  };
}

/**
 * @typedef {object} Options
 * @property {Record<string, string>} [headers]
 * @property {Blob | string} [body]
 * @property {AbortSignal} [signal]
 * @property {(bytes: number) => void} [progress] Told how much of the body has gone.
 * @property {boolean} [page] Asks for HTML, and takes the server's own error pages too, but for an outage's.
 * @property {string} [user] Whom it is for, if not the user whom the page shows now.
 * @property {boolean} [bytes] Takes the answer as it is, not as JSON.
 */

/**
 * @param {string} method
 * @param {string} url
 * @param {Options} options
 * @returns {Promise<XMLHttpRequest>}
 */
export function send(method, url, { headers, body, signal, progress, page, bytes, user = site().user } = {}) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const request = new XMLHttpRequest();
    request.open(method, url);
    request.responseType = page ? "document" : bytes ? "arraybuffer" : "json";
    // A page says for itself whose it is.
    const own = page ? { ...ownHeaders(""), Accept: "text/html" } : ownHeaders(user);
    for (const [name, value] of Object.entries({ ...own, ...headers })) request.setRequestHeader(name, value);

    const abort = () => request.abort();
    signal?.addEventListener("abort", abort);
    // A connection can die without a word.
    let watchdog = progress && setTimeout(abort, MAX_SILENCE_MS);
    if (progress) {
      request.upload.onprogress = ({ loaded }) => {
        clearTimeout(watchdog);
        watchdog = setTimeout(abort, MAX_SILENCE_MS);
        progress(loaded);
      };
    }
    request.onloadend = () => {
      clearTimeout(watchdog);
      signal?.removeEventListener("abort", abort);
      const { status, response } = request;
      const isOwnPage = page && status !== 503 && request.getResponseHeader("X-Cassdav-Page");
      if (signal?.aborted) reject(signal.reason);
      else if ((response || !page) && (isOwnPage || (status >= 200 && status < 300))) resolve(request);
      else reject(new Failure(status, response ?? {}, user));
    };
    request.send(body);
  });
}

/**
 * Repeats work through an outage.
 * @template T
 * @param {(advanced: () => void) => Promise<T>} work Calls its argument when it gets on, which renews the patience.
 * @param {number} patience In milliseconds.
 * @param {{signal?: AbortSignal, waiting?: () => void}} options
 */
export async function persist(work, patience, { signal, waiting } = {}) {
  for (let failures = 0, since = 0; ; ) {
    try {
      return await work(() => (failures = 0));
    } catch (error) {
      if (failures++ === 0) since = Date.now();
      if (!(error instanceof Failure && error.passes) || Date.now() - since > patience) throw error;
    }
    waiting?.();
    await new Promise((resolve) => {
      setTimeout(resolve, signal?.aborted ? 0 : Math.min(5000, 250 * 2 ** failures));
      if (signal) signal.onabort = resolve;
    });
    signal?.throwIfAborted();
  }
}

/**
 * The condition that a request's own path still holds what was seen there.
 * @param {{etag?: string}} seen
 * @returns {Record<string, string>}
 */
export function ifMatch({ etag }) {
  return etag ? { "If-Match": `"${etag}"` } : {};
}

/**
 * The same of another path. A folder's tag is its id, which holds whatever is below it.
 * @param {{path: string, etag?: string}} [seen]
 * @returns {Record<string, string>}
 */
export function ifAt(seen) {
  return seen?.etag ? { If: `<${urlOf(seen.path)}> (["${seen.etag}"])` } : {};
}

/** @param {string} path */
export function urlOf(path) {
  return site().root + path.slice(1).split("/").map(encodeURIComponent).join("/");
}

/** @param {string} path */
export function nameOf(path) {
  return path.slice(path.lastIndexOf("/") + 1);
}

/**
 * What people know it by. The root folder has no name of its own.
 * @param {string} path
 */
export function titleOf(path) {
  return nameOf(path) || site().top;
}

/**
 * @param {string} path
 * @param {string} top It is within itself.
 */
export function isWithin(path, top) {
  return `${path}/`.startsWith(join(top, ""));
}

/** @param {string} path */
export function parentOf(path) {
  return path.slice(0, path.lastIndexOf("/")) || "/";
}

/**
 * @param {string} folder
 * @param {string} name
 */
export function join(folder, name) {
  return `${folder === "/" ? "" : folder}/${name}`;
}

/**
 * A stem and an extension. A folder has no extension, and the end of a date is none.
 * @param {{name: string, isFolder: boolean}} entry
 */
export function splitName({ name, isFolder }) {
  const at = isFolder ? -1 : name.search(/(?<=.)(\.tar)?\.(?=\d*[a-z])[a-z\d]{1,10}$/is);
  return at < 0 ? [name, ""] : [name.slice(0, at), name.slice(at)];
}

/**
 * `a.txt` as `a (2).txt`, with its stem cut if the name would get too long.
 * @param {{name: string, isFolder: boolean}} entry
 * @param {number} number
 */
export function numbered(entry, number) {
  const [stem, extension] = splitName(entry);
  const [letters, end] = [[...stem], ` (${number})${extension}`];
  while (new Blob([...letters, end]).size > 1024) letters.pop();
  return letters.join("") + end;
}
