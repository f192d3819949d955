// Changes to files and folders. Each holds only for what the page showed.

import { describe, each } from "./batches.js";
import { ask, toast } from "./dialogs.js";
import { findAll, make, quoted, site } from "./dom.js";
import { itemOf, selected } from "./listing.js";
import { change, Doubt, holdSame, keeping, look, occupant, versionsOf } from "./lookups.js";
import { refresh } from "./navigation.js";
import { requireNoUploads } from "./queue.js";
import { Failure, ifAt, ifMatch, join, parentOf, send, splitName, urlOf } from "./requests.js";

/**
 * @import { Item } from "./listing.js"
 * @import { Seen } from "./lookups.js"
 */

const RESTORE = { verb: "restore", past: "Restored" };
const DELETE = { verb: "delete", past: "Deleted" };

/**
 * @param {string} title
 * @param {string} answer
 * @param {Seen} start Its name is what to start from, and the new one is for its folder.
 * @param {(path: string) => Promise<unknown>} act Gives `false` if it does nothing.
 * @returns {Promise<string | undefined>} The new path.
 */
async function askForName(title, answer, start, act) {
  const input = make("input", { type: "text", value: start.name, required: true, spellcheck: false });
  /** @type {string | undefined} */
  let made;
  let wasTried = false;
  const answered = ask({
    title: [title],
    content: [make("label", {}, "Name", input)],
    answers: [answer],
    async act() {
      const name = input.value.trim();
      if (/^[\s\p{Cf}]*$/u.test(name)) throw new Error("Type a name.");
      // A browser would take these for steps in the URL.
      if (/^\.\.?$|\//.test(name)) throw new Error("A name cannot be “.” or “..”, or have a slash.");
      if (name === start.name || input.value === start.name) return;
      const path = join(parentOf(start.path), name);
      wasTried = true;
      if ((await act(path)) !== false) made = path;
    },
  });
  input.setSelectionRange(0, splitName(start)[0].length);
  await answered;
  // A refusal may mean that the page is out of date.
  if (wasTried) await refresh(made);
  return made;
}

/** @param {Seen} folder */
export function newFolder(folder) {
  const start = { path: join(folder.path, ""), name: "", etag: "", isFolder: true };
  return askForName("New folder", "Create", start, (path) => makeFolder(path, folder));
}

/**
 * @param {string} path
 * @param {Seen} [parent]
 */
export async function makeFolder(path, parent) {
  // After a lost answer, only a folder that was not there before can be this one.
  const wasFree = !(await occupant(path).catch(() => true));
  const request = () => send("MKCOL", urlOf(path), { headers: ifAt(parent) });
  await change(request, async () => wasFree && (await occupant(path))?.isFolder);
}

/** @param {Item} item */
export function rename(item) {
  return askForName("Rename", "Rename", item, async (to) => {
    requireNoUploads(item);
    return transfer("MOVE", item, to);
  });
}

/**
 * A copy's name must have been seen to be free, or to hold what it replaces.
 * @param {"MOVE" | "COPY"} method
 * @param {Seen} item
 * @param {string} to
 * @param {{folder?: Seen, replaced?: Seen}} seen At the destination.
 */
export function transfer(method, item, to, { folder, replaced } = {}) {
  const headers = { ...ifMatch(item), ...ifAt(replaced ?? folder), Destination: urlOf(to), Overwrite: replaced ? "T" : "F" };
  /** @param {boolean} wasLost */
  async function isDone(wasLost) {
    const [source, there] = await Promise.all([look(item.path), occupant(to)]);
    if (!there || there.etag === replaced?.etag) return false;
    if (method === "MOVE") return there.etag ? there.etag === item.etag : !source;
    // Someone else may have taken the name just now, so only what it holds can tell.
    const unlessHidden = (/** @type {Failure} */ error) => (error.passes ? Promise.reject(error) : false);
    if (source?.etag === item.etag && (await holdSame(source, there).catch(unlessHidden))) return true;
    if (wasLost) throw new Doubt();
    return false;
  }
  return change(() => send(method, urlOf(item.path), { headers }), isDone);
}

/**
 * @param {Seen[]} items
 * @param {string} end Of the question.
 * @param {string} warning
 */
function confirmDelete(items, end = " for good?", warning = "This cannot be undone.") {
  return ask({ title: ["Delete ", ...describe(items), end], content: [make("p", {}, warning)], answers: ["Delete"], risky: true });
}

/** @param {Item[]} items */
export async function remove(items) {
  if (!items.length) return;
  const { keepsHistory } = await keeping(items[0].path);
  if (!keepsHistory && !(await confirmDelete(items))) return;
  // Only the top of a grant can be changed and yet not renamed.
  if (keepsHistory && items.some(({ isFolder, offers }) => isFolder && !offers.has("rename"))) {
    const warning = "This is a whole folder that you were given access to. It goes to the trash with all that it holds.";
    if (!(await confirmDelete(items, "?", warning))) return;
  }
  await each(items, { ...DELETE, undo: keepsHistory ? RESTORE : undefined }, async (item, steps) => {
    requireNoUploads(item);
    await deleteOne(item);
    steps.push(() => undelete(item));
  });
}

/** @param {Seen} item */
export function deleteOne(item, query = "") {
  const request = () => send("DELETE", urlOf(item.path) + query, { headers: ifMatch(item) });
  // Someone else may have moved it. Only the trash can tell.
  const isInTrash = async () => (await versionsOf(item.path))[0]?.etag === item.etag;
  return change(request, async (wasLost) => !(await look(item.path)) && (site().keepsHistory ? isInTrash() : wasLost));
}

/**
 * Brings back this very entry, whatever else its name has held since.
 * @param {Seen} item
 */
export async function undelete(item) {
  const kept = (await versionsOf(item.path)).find(({ etag }) => etag === item.etag);
  if (!kept) throw new Error("It is no longer in the trash.");
  await bringBack(item, `${urlOf(item.path)}?restore=${kept.version}&seen-etag=`);
}

/**
 * @param {Seen} item
 * @param {string} url It says what has the name now.
 */
async function bringBack(item, url) {
  try {
    await change(() => send("POST", url), async () => (await look(item.path))?.etag === item.etag);
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    const isTaken = error.code === "conflict" || (error.status === 412 && url.endsWith("="));
    throw isTaken ? new Error("Something else has its name now. Restore it from the trash under another name.") : error;
  }
}

/**
 * @param {Item} item
 * @param {string} url
 */
export function restore(item, url) {
  return each([item], RESTORE, () => bringBack(item, url));
}

/** Of a name's versions in the trash, the one that was ticked last. */
export function restoreChosen() {
  const urls = new Map(findAll("[data-restores]").map((form) => [itemOf(form).id + itemOf(form).path, form.getAttribute("action") ?? ""]));
  return each(selected(), RESTORE, (item) => bringBack(item, urls.get(/** @type {Item} */ (item).id + item.path) ?? ""));
}

/** @param {Item} item In the trash, where its id is its version's. */
export async function restoreAs(item) {
  // The folder that it was in may be gone.
  const start = { ...item, path: join(await nearestFolder(parentOf(item.path)), item.name) };
  const made = await askForName("Restore under another name", "Restore", start, (to) => {
    const request = () => send("POST", `${urlOf(item.path)}?restore=${item.id}`, { headers: { Destination: urlOf(to), Overwrite: "F" } });
    return change(request, async (wasLost) => wasLost && Boolean(await look(to))).catch((error) => {
      throw error.status === 412 ? new Failure(412, { code: "already_exists" }) : error;
    });
  });
  if (made) toast(["Restored as ", ...quoted(made)]);
}

/**
 * @param {string} path
 * @returns {Promise<string>}
 */
async function nearestFolder(path) {
  return path === "/" || (await look(path))?.isFolder ? path : nearestFolder(parentOf(path));
}

/** @param {Item} item In the trash. Whatever else has had its name stays. */
export async function purge(item) {
  if (!(await confirmDelete([item]))) return;
  const url = `${urlOf(item.path)}?version=${item.id}`;
  const isGone = () => send("GET", `${url}&stat`).then(() => false, (error) => error.status === 404 || Promise.reject(error));
  await each([item], DELETE, () => change(() => send("DELETE", `${url}&purge`), async (wasLost) => wasLost && isGone()));
}

/** @param {Item} folder */
export async function emptyTrash(folder) {
  const warning = "All that was deleted in this folder or below it goes for good, and so do the earlier versions of its files.";
  const act = () => send("DELETE", `${urlOf(folder.path)}?deleted`);
  await ask({ title: ["Empty the trash?"], content: [make("p", {}, warning)], answers: ["Empty it"], risky: true, act });
  await refresh();
}
