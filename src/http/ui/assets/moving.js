// Moving and copying into another folder, and merging with what is there.

import { deleteOne, makeFolder, transfer, undelete } from "./actions.js";
import { describe, each, goThrough } from "./batches.js";
import { Clashes } from "./clashes.js";
import { ask } from "./dialogs.js";
import { make, quoted, site } from "./dom.js";
import { entriesOf, freeName, look, occupant } from "./lookups.js";
import { pickFolder } from "./picker.js";
import { requireNoUploads } from "./queue.js";
import { Failure, join, Outdated, parentOf, titleOf } from "./requests.js";

/**
 * @import { Step } from "./batches.js"
 * @import { Item } from "./listing.js"
 * @import { Seen } from "./lookups.js"
 * @typedef {{method: "MOVE" | "COPY", clashes: Clashes, steps: Step[]}} Job
 */

/**
 * @param {"MOVE" | "COPY"} method
 * @param {Item[]} items
 */
export async function transferAll(method, items) {
  if (!items.length) return;
  const [moves, label] = [method === "MOVE", method === "MOVE" ? "Move" : "Copy"];
  const folder = await pickFolder([`${label} `, ...describe(items)], `${label} here`, items);
  if (!folder) return;
  const leaving = moves ? items.filter(({ path }) => parentOf(path) !== folder.path) : [];
  const mayReplace = folder.offers.has("replace");
  if (leaving.length && !mayReplace && !(await confirmOneWay(leaving, folder))) return;
  const clashes = new Clashes(items.length > 1, mayReplace);
  const undo = moves && mayReplace ? { verb: "move back", past: "Moved back" } : undefined;
  const words = { verb: label.toLowerCase(), past: moves ? "Moved" : "Copied", where: [" to ", ...quoted(titleOf(folder.path))], undo };
  await each(items, words, async (item, steps) => {
    if (moves && parentOf(item.path) === folder.path) throw new Error("It is in that folder already.");
    if (moves) requireNoUploads(item);
    return place(item, folder, { method, clashes, steps });
  });
}

/**
 * @param {Seen[]} items
 * @param {Seen} folder
 */
function confirmOneWay(items, folder) {
  const title = ["Move ", ...describe(items), " to ", ...quoted(titleOf(folder.path)), "?"];
  const warning = "You can add to that folder, but not take anything out of it. This cannot be undone.";
  return ask({ title, content: [make("p", {}, warning)], answers: ["Move"], risky: true, isSudden: true });
}

/**
 * @param {Seen} item
 * @param {Seen} folder
 * @param {Job} job
 * @returns {Promise<boolean>} Whether nothing was skipped.
 */
async function place(item, folder, job) {
  let to = join(folder.path, item.name);
  const there = await occupant(to);
  const choice = there && (to === item.path ? "Keep both" : await job.clashes.decide(there, (await look(item.path)) ?? item));
  if (choice === "Skip") return false;
  if (there && choice === "Merge") return merge(item, there, job);
  if (choice === "Keep both") to = join(folder.path, await freeName(folder.path, item));
  const replaced = choice === "Replace" ? there : undefined;
  try {
    await transfer(job.method, item, to, { folder, replaced });
  } catch (error) {
    // The name was taken only just now.
    if (error instanceof Failure && error.code === "already_exists") return place(item, folder, job);
    throw error;
  }
  let isBack = false;
  const moveBack = () => transfer("MOVE", { ...item, path: to }, item.path).then(() => (isBack = true));
  // An empty file is not kept when it is replaced.
  if (replaced?.size && site().keepsVersions) job.steps.push(async () => isBack && undelete(replaced));
  job.steps.push(job.method === "MOVE" ? moveBack : undefined);
  return true;
}

/**
 * @param {Seen} source
 * @param {Seen} target
 * @param {Job} job
 */
async function merge(source, target, job) {
  if ((await look(source.path))?.etag !== source.etag) throw new Outdated();
  let isWhole = true;
  job.clashes.many = true;
  await goThrough(await entriesOf(source.path), async (child) => (isWhole = (await place(child, target, job)) && isWhole));
  if (job.method === "COPY" || !isWhole) return isWhole;
  try {
    await deleteOne(source, "?recursive=false");
  } catch (error) {
    // Something has arrived in it meanwhile.
    if (error instanceof Failure && error.code === "not_empty") return false;
    throw error;
  }
  job.steps.push(() => (site().keepsHistory ? undelete(source) : makeFolder(source.path)));
  return true;
}
