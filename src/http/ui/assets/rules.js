// Setting a folder's rules.

import { ask } from "./dialogs.js";
import { make, quoted } from "./dom.js";
import { counted, size } from "./format.js";
import { refresh } from "./navigation.js";
import { ifMatch, send, titleOf, urlOf } from "./requests.js";

const FIELDS = [
  ["quota_bytes", "Quota", "None, or such as 10 GB"],
  ["quota_files", "Most files", "No limit"],
  ["expire_after", "Delete unchanged files after", "Inherited, or such as 30d"],
  ["keep", "Keep history for", "Inherited, or such as 90d"],
];

/** @param {{path: string, etag: string}} folder */
export async function setRules(folder) {
  const url = urlOf(folder.path);
  const { rules: before } = (await send("GET", `${url}?stat`)).response;
  if (before.quota_bytes) before.quota_bytes = size(before.quota_bytes);
  const inputs = FIELDS.map(([name, , placeholder]) => make("input", { type: "text", name, placeholder, defaultValue: before[name] ?? "" }));
  async function act() {
    const changed = inputs.filter((input) => input.value !== input.defaultValue).map(({ name, value }) => [name, value.trim()]);
    const rules = Object.fromEntries(changed.map(([name, text]) => [name, /^\d+$/.test(text) ? Number(text) : text || null]));
    const patch = (query = "") => send("PATCH", url + query, { headers: { ...ifMatch(folder), "Content-Type": "application/json" }, body: JSON.stringify({ rules }) });
    const { files, bytes, versions, history_bytes: past } = (await patch("?dry_run")).response.removes;
    const content = [
      files > 0 && make("p", {}, `${counted(files, "file")} (${size(bytes)}) will be deleted now.`),
      versions > 0 && make("p", {}, `${counted(versions, "item")} of history (${size(past)}) will be gone for good.`),
    ];
    if ((files || versions) && !(await ask({ title: ["Apply these rules?"], content, answers: ["Apply"], risky: true }))) throw new Error("Nothing was changed.");
    await patch();
  }
  const content = inputs.map((input, at) => make("label", {}, FIELDS[at][1], input));
  if (await ask({ title: ["Rules for ", ...quoted(titleOf(folder.path))], content, answers: ["Save"], act })) await refresh();
}
