// Joins the page's buttons and keys to what they do.

import { emptyTrash, newFolder, purge, remove, rename, restore, restoreAs, restoreChosen } from "./actions.js";
import { watchClicks } from "./clicks.js";
import { explain, menu, toast } from "./dialogs.js";
import { around, find, findAll, named } from "./dom.js";
import { download, watchDownloads } from "./downloads.js";
import { edit } from "./editor.js";
import { localise } from "./format.js";
import { choose, watchDrops } from "./incoming.js";
import { itemOf, select, selected, selectedEntries, watchSelection } from "./listing.js";
import { transferAll } from "./moving.js";
import { followed, go, refresh, watchNavigation } from "./navigation.js";
import { watchPreviews } from "./previews.js";
import { isUploading } from "./queue.js";
import { Failure, urlOf } from "./requests.js";
import { setRules } from "./rules.js";
import { watchSearches } from "./search.js";
import { revoke, share } from "./sharing.js";
import { FILE_LINKS, view } from "./viewer.js";

/** @import { Item } from "./listing.js" */

/** @type {Record<string, (item: Item, button: HTMLElement) => unknown>} */
const ACTIONS = {
  "choose-files": () => choose(false),
  "choose-folder": () => choose(true),
  "empty-trash": emptyTrash,
  "new-folder": newFolder,
  "restore-as": restoreAs,
  "restore-chosen": restoreChosen,
  copy: async () => transferAll("COPY", await selectedEntries()),
  delete: async () => remove(await selectedEntries()),
  edit: async () => (await edit(location.href)) && refresh(),
  move: async () => transferAll("MOVE", await selectedEntries()),
  purge,
  revoke,
  rules: setRules,
  share,
  upload: (_, button) =>
    menu(button, [
      ["file", "Files", () => choose(false)],
      ["folder", "A folder", () => choose(true)],
    ]),
  menu(item, button) {
    const { offers, path, isFolder } = item;
    menu(button, [
      offers.has("download") && ["download", "Download", () => download(urlOf(path) + (isFolder ? "?zip" : ""))],
      (offers.has("share-read") || offers.has("share-upload")) && ["link", "Share", () => share(item)],
      offers.has("rename") && ["rename", "Rename", () => rename(item)],
      offers.has("write") && ["move", "Move", () => transferAll("MOVE", [item])],
      offers.has("copy") && ["copy", "Copy", () => transferAll("COPY", [item])],
      offers.has("history") && !isFolder && ["history", "Versions", () => go(`${urlOf(path)}?versions`)],
      offers.has("write") && ["trash", "Delete", () => remove([item])],
    ]);
  },
};

addEventListener("click", (event) => {
  const [button, link] = [around(event, "[data-action]"), followed(event)];
  if (button) ACTIONS[button.dataset.action ?? ""](itemOf(button), button);
  if (link?.matches(FILE_LINKS)) {
    event.preventDefault();
    view(link);
  }
});

addEventListener("submit", (event) => {
  const form = /** @type {HTMLFormElement} */ (event.target);
  if (form.matches("[data-restores]")) {
    event.preventDefault();
    restore(itemOf(form), form.action);
  } else if (form.matches("[data-moment]")) {
    event.preventDefault();
    go(`${form.action}?at=${new Date(/** @type {HTMLInputElement} */ (form[0]).value).toISOString()}`);
  }
});

addEventListener("keydown", (event) => {
  const isBusy = find("dialog, .menu") || around(event, "input:not([type=checkbox]), .stage");
  if (isBusy || event.ctrlKey || event.metaKey || event.altKey || event.defaultPrevented) return;
  const row = around(event, "#selection tbody tr");
  const items = selected().length || !row ? selected() : [itemOf(row)];
  const walk = (/** @type {Element | null | undefined} */ to) => to && (() => find("a.open", to)?.focus());
  const act = {
    "/": () => find(".search input")?.focus(),
    ArrowDown: walk(row?.nextElementSibling),
    ArrowUp: walk(row?.previousElementSibling),
    Delete: !event.repeat && items.length && items.every(({ offers }) => offers.has("write")) && (async () => remove(selected().length ? await selectedEntries() : items)),
    Escape: () => select(() => false),
    F2: items.length === 1 && items[0].offers.has("rename") && (() => rename(items[0])),
  }[event.key];
  if (!act) return;
  event.preventDefault();
  act();
});

addEventListener("beforeunload", (event) => isUploading() && event.preventDefault());
// Whatever fails and is not told otherwise is told here.
addEventListener("unhandledrejection", (event) => {
  const { reason } = event;
  if (reason instanceof Failure) event.preventDefault();
  // A dialog hides what lies under it.
  const fault = findAll("dialog .fault").at(-1);
  if (fault) fault.textContent = explain(reason);
  else toast([named(explain(reason))], { failed: true });
});

localise(document);
watchClicks();
watchSelection();
watchNavigation();
watchDrops();
watchDownloads();
watchSearches();
watchPreviews();
