// Looking at what is there: before a change, and after one whose answer was lost.

import { find, site } from "./dom.js";
import { Failure, join, nameOf, numbered, parentOf, persist, send, urlOf } from "./requests.js";

/**
 * @typedef {{path: string, name: string, etag: string, isFolder: boolean}} Seen What an action applies to.
 * @typedef {Seen & {size?: number, modified?: string, sha256?: string, version?: string}} Entry
 */

const PATIENCE_MS = 8000;
const MAX_NUMBER = 10_000;

/** A change that may or may not have been made. */
export class Doubt extends Error {
  message = "No answer came from the server, so it is not known whether this was done. Look before you repeat it.";
}

/**
 * @param {Omit<Entry, "isFolder"> & {directory: boolean, id: string}} json
 * @returns {Entry}
 */
function entryOf(json) {
  return { ...json, isFolder: json.directory, etag: (json.directory && json.etag !== '""' && json.id) || json.etag.slice(1, -1) };
}

/**
 * What is kept of that which leaves a path. A folder's rules can differ from the page's.
 * @param {string} path
 */
export async function keeping(path) {
  if ([path, parentOf(path)].includes(find("#subject")?.dataset.path ?? "")) return site();
  const { keep, keep_versions: versions } = (await send("GET", `${urlOf(path)}?rules`)).response;
  return { keepsHistory: keep !== "0s", keepsVersions: keep !== "0s" && versions !== 0 };
}

/** @param {unknown} error */
function unlessMissing(error) {
  if (error instanceof Failure && error.status === 404) return undefined;
  throw error;
}

/** @param {string} path */
export function look(path) {
  return send("GET", `${urlOf(path)}?stat`).then(({ response }) => entryOf(response), unlessMissing);
}

/**
 * What has this name. In a drop box, a file shows only by a denial, and so has no ETag.
 * @param {string} path
 * @returns {Promise<Entry | undefined>}
 */
export async function occupant(path) {
  try {
    return await look(path);
  } catch (error) {
    // If the folder is denied too, the user has lost their access.
    if (!(error instanceof Failure && error.code === "denied" && (await look(parentOf(path))))) throw error;
    return { path, name: nameOf(path), etag: "", isFolder: false };
  }
}

/**
 * The first of `a (2).txt`, `a (3).txt` and so on that is free.
 * @param {string} folder
 * @param {{name: string, isFolder: boolean}} entry
 */
export async function freeName(folder, entry) {
  for (let number = 2; number <= MAX_NUMBER; number++) {
    const name = numbered(entry, number);
    if (!(await occupant(join(folder, name)))) return name;
  }
  throw new Error("Too many have that name. Rename it first.");
}

/** @param {string} folder */
export async function entriesOf(folder) {
  /** @type {Entry[]} */
  const entries = [];
  for (let after = ""; after !== null; ) {
    const { response } = await send("GET", `${urlOf(folder)}?after=${after}`);
    entries.push(...response.entries.map(entryOf));
    after = response.next;
  }
  return entries;
}

/**
 * Whether two entries can be seen to hold the same, all the way down.
 * @param {Entry} one
 * @param {Entry} other
 * @returns {Promise<boolean>}
 */
export async function holdSame(one, other) {
  if (!one.etag || !other.etag || one.isFolder !== other.isFolder) return false;
  if (!one.isFolder) return one.sha256 === other.sha256;
  const [these, those] = await Promise.all([entriesOf(one.path), entriesOf(other.path)]);
  if (these.length !== those.length) return false;
  for (const [at, entry] of these.entries()) if (entry.name !== those[at].name || !(await holdSame(entry, those[at]))) return false;
  return true;
}

/**
 * What a name has held, the newest first.
 * @param {string} path
 * @returns {Promise<Entry[]>}
 */
export async function versionsOf(path) {
  const answer = await send("GET", `${urlOf(path)}?versions&predecessors`).catch(unlessMissing);
  return answer?.response.entries.map(entryOf) ?? [];
}

/**
 * Makes a change, and finds out what became of it if its answer is lost.
 * @param {() => Promise<unknown>} request Its conditions must keep it from happening twice.
 * @param {(wasLost: boolean) => Promise<unknown>} isDone Told whether any answer so far is known to be lost.
 */
export async function change(request, isDone) {
  let wasLost = false;
  const attempt = () =>
    request().catch(async (error) => {
      // A repeated request meets its own work, and a browser repeats one unasked when its connection breaks.
      const mayBeDone = error instanceof Failure && (error.passes || [404, 405, 412].includes(error.status));
      wasLost ||= mayBeDone && error.passes;
      if (!(mayBeDone && (await isDone(wasLost)))) throw error;
    });
  try {
    await persist(attempt, PATIENCE_MS);
  } catch (error) {
    throw error instanceof Failure && error.passes ? new Doubt() : error;
  }
}
