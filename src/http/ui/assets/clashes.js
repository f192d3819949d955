// The question about a name that is taken.

import { ask, Cancelled } from "./dialogs.js";
import { make, quoted } from "./dom.js";
import { size, time } from "./format.js";
import { keeping } from "./lookups.js";
import { isWithin, parentOf, titleOf } from "./requests.js";

/**
 * @import { Entry } from "./lookups.js"
 * @typedef {Pick<Entry, "isFolder" | "size" | "modified"> & {path?: string}} Facts It has a path if it is on the server.
 */

/**
 * @param {string} label
 * @param {Facts} facts
 */
function compare(label, { isFolder, size: bytes, modified }) {
  const text = isFolder || bytes === undefined || !modified ? `A ${isFolder ? "folder" : "file"}` : `${size(bytes)}, ${time(modified)}`;
  return make("div", {}, make("dt", {}, label), make("dd", {}, text));
}

/** One is for a whole batch, and asks one question at a time. */
export class Clashes {
  #turn = Promise.resolve("");
  /** An answer for all holds only where the same answers are on offer. */
  #forAll = new Map();

  /**
   * @param {boolean} many
   * @param {boolean} mayReplace
   */
  constructor(many, mayReplace) {
    this.many = many;
    this.mayReplace = mayReplace;
  }

  /**
   * Fails with `Cancelled` if the user ends the batch.
   * @param {Entry} there
   * @param {Facts} coming
   * @returns {Promise<string>} "Skip", "Keep both", "Replace" or "Merge".
   */
  async decide(there, coming) {
    const answers = ["Keep both"];
    // Merging into a folder above it would write over what lies beside it, which may be on its way too.
    if (there.isFolder && coming.isFolder && !(coming.path && isWithin(coming.path, there.path))) answers.push("Merge");
    // Only a file replaces a file, so that no folder is ever lost with all that it holds.
    else if (!there.isFolder && !coming.isFolder && there.etag && this.mayReplace) answers.unshift("Replace");
    this.#turn = this.#turn.then((last) => (last === "Cancel" ? last : (this.#forAll.get(String(answers)) ?? this.#ask(there, coming, answers))));
    const answer = await this.#turn;
    if (answer === "Cancel") throw new Cancelled();
    return answer;
  }

  /**
   * @param {Entry} there
   * @param {Facts} coming
   * @param {string[]} answers
   */
  async #ask(there, coming, answers) {
    const all = make("input", { type: "checkbox" });
    const kept = there.size ? "Replacing it keeps it as an earlier version." : "It is empty, and is not kept if you replace it.";
    const replacing = answers.includes("Replace") && ((await keeping(there.path)).keepsVersions ? kept : "Replacing it cannot be undone.");
    const merging = "Merging puts all that both hold in one folder, and asks about each name that is taken.";
    const note = answers.includes("Merge") ? merging : replacing;
    const answer = await ask({
      title: ["This name is taken"],
      content: [
        make("p", {}, ...quoted(there.name), " is in ", ...quoted(titleOf(parentOf(there.path))), " already. ", note),
        note !== merging && make("dl", { className: "compared" }, compare("There now", there), compare("New", coming)),
        this.many && make("label", { className: "choice" }, all, "Do the same for the others"),
      ],
      answers: this.many ? ["Skip", ...answers] : answers,
      isSudden: true,
    });
    if (all.checked) this.#forAll.set(String(answers), answer);
    return answer || "Cancel";
  }
}
