// Making and revoking links, and shares with colleagues.

import { ask, explain, present, toast } from "./dialogs.js";
import { button, find, icon, make, quoted, site } from "./dom.js";
import { time } from "./format.js";
import { change } from "./lookups.js";
import { refresh } from "./navigation.js";
import { Failure, send, titleOf } from "./requests.js";

/**
 * @import { Item } from "./listing.js"
 * @typedef {{id: string, path: string, access: string, expires: string | null, has_password: boolean, fault: string | null, user?: string, group?: string}} Link
 */

/** @type {Record<string, string>} */
const FAULTS = {
  missing: "what it shared was moved or deleted",
  replaced: "it was made for something else of this name",
  no_grant: "whoever made it no longer has access",
  no_creator: "whoever made it no longer has an account",
  damaged: "its record is damaged",
};

/**
 * Those to this path and below it.
 * @param {string} path
 * @returns {Promise<Link[]>}
 */
async function linksWithin(path) {
  return (await send("GET", `${site().own}shares?path=${encodeURIComponent(path)}`)).response.shares;
}

/** @param {([value: string, label: string] | false)[]} options */
function choice(options) {
  return make("select", {}, ...options.map((option) => option && new Option(option[1], option[0])));
}

/** @param {Link} link */
function termsOf({ access, has_password, expires, user, group }) {
  if (user ?? group) return `${user ?? `The group ${group}`} can ${access}${expires ? `, until ${time(expires)}` : ""}`;
  const terms = [access === "read" ? "View and download" : "Upload only", has_password ? "with a password" : "no password"];
  return [...terms, expires ? `until ${time(expires)}` : "never ends"].join(", ");
}

/**
 * A new link's address, with a way to copy it.
 * @param {string} url
 */
function addressOf(url) {
  const address = make("input", { type: "text", readOnly: true, value: location.origin + url, ariaLabel: "The link's address" });
  const copy = button("Copy", () => {
    address.select();
    // The newer way exists only over HTTPS.
    copy.textContent = document.execCommand("copy") ? "Copied" : "Copy it by hand";
  }, "primary");
  address.onkeydown = (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    copy.click();
  };
  return make("div", { className: "address" }, address, copy, make("p", {}, "Copy it now. It is shown only this once."));
}

/** @param {Item} item */
export async function share({ path, etag, offers }) {
  const access = choice([
    offers.has("share-read") && ["read", "View and download"],
    offers.has("share-upload") && ["upload", "Upload only"],
  ]);
  const expires = choice([["1d", "In a day"], ["7d", "In a week"], ["30d", "In 30 days"], ["", "Never"]]);
  expires.value = "7d";
  const password = make("input", { type: "text", autocomplete: "off", spellcheck: false, placeholder: "None" });
  const pair = make("div", { className: "pair" }, make("label", {}, "Visitors can", access), make("label", {}, "The link ends", expires));
  const ofLink = [pair, make("label", {}, "Password", password)];
  const kind = choice([["", "Anyone with a link"], ["user", "A colleague"], ["group", "A group"]]);
  const name = make("input", { type: "text", autocomplete: "off", autocapitalize: "none", spellcheck: false });
  const right = choice([["read", "Read"], offers.has("share-write") && ["write", "Read and write"]]);
  const ofColleague = make("div", { className: "pair", hidden: true }, make("label", {}, "Their name", name), make("label", {}, "They can", right));
  const hasColleagues = Boolean(site().user) && offers.has("share-read");
  const settings = make("fieldset", {}, hasColleagues && make("label", {}, "Share with", kind), ...ofLink, ofColleague);
  const submit = make("button", { className: "primary" }, "Create link");
  kind.onchange = () => {
    for (const part of ofLink) part.hidden = Boolean(kind.value);
    [ofColleague.hidden, name.required] = [!kind.value, Boolean(kind.value)];
    submit.textContent = kind.value ? "Share" : "Create link";
  };
  const another = button("Make another", () => offer(true));
  const fault = make("p", { className: "fault", role: "alert" });
  const list = make("ul", { className: "links" });

  /**
   * Settings are for the next link only, so they are never shown as if they were those of one just made.
   * @param {boolean} isMaking
   */
  function offer(isMaking) {
    settings.hidden = submit.hidden = submit.disabled = !isMaking;
    another.hidden = isMaking;
    (isMaking ? (kind.value ? name : access) : find("input", list))?.focus();
  }

  /** @param {Link & {url?: string}} link */
  function add(link) {
    const isLink = !(link.user ?? link.group);
    const end = async () => {
      if (!(await confirmRevoke(link, isLink))) return;
      row.remove();
      offer(true);
    };
    const dead = link.fault ? make("strong", { className: "dead" }, `This link does not work: ${FAULTS[link.fault]}.`) : undefined;
    const terms = make("span", {}, termsOf(link), dead);
    const row = make("li", { id: `link-${link.id}` }, icon(isLink ? "link" : "people"), terms, button("Revoke", end, "quiet"), isLink && link.url && addressOf(link.url));
    find(`#${row.id}`, list)?.remove();
    list.prepend(row);
  }

  /** Adds the links that are not listed yet, and tells whether there were any. */
  async function update() {
    const others = (await linksWithin(path)).filter((link) => link.path === path && !find(`#link-${link.id}`, list));
    others.forEach(add);
    return others.length > 0;
  }

  async function create() {
    const subject = { path, etag: etag ? `"${etag}"` : null };
    if (kind.value) {
      add((await send("POST", `${site().own}shares`, { body: JSON.stringify({ ...subject, access: right.value, [kind.value]: name.value.trim() }) })).response);
      name.value = "";
      return;
    }
    const wanted = { ...subject, access: access.value, expires: expires.value || null, password: password.value || null };
    try {
      add((await send("POST", `${site().own}shares`, { body: JSON.stringify(wanted) })).response);
    } catch (error) {
      const isMade = error instanceof Failure && error.passes && (await update());
      throw isMade ? new Error("The link was made, but its address was lost on the way. Revoke it, and make another.") : error;
    }
    offer(false);
    const address = /** @type {HTMLInputElement} */ (find("input", list));
    address.setSelectionRange(0, address.value.length, "backward");
    address.scrollLeft = 0;
  }

  const heading = make("h2", {}, "Share ", ...quoted(titleOf(path)));
  const buttons = make("div", { className: "buttons" }, button("Close", () => dialog.close()), another, submit);
  const form = make("form", { className: "sharing" }, heading, list, settings, fault, buttons);
  const tell = (/** @type {unknown} */ error) => (fault.textContent = explain(error));
  const listed = update().catch(tell);
  form.onsubmit = async (event) => {
    event.preventDefault();
    // What is typed from now on would not be part of this link.
    settings.disabled = submit.disabled = true;
    await listed;
    fault.textContent = "";
    await create().catch(tell);
    [settings.disabled, submit.disabled] = [false, Boolean(submit.hidden)];
    if (!submit.hidden) submit.focus();
  };
  /** @type {HTMLDialogElement} */
  const dialog = make("dialog", { ariaLabel: heading.textContent }, form);
  offer(true);
  await present(dialog);
  // A refusal may mean that the page is out of date.
  if (fault.textContent) await refresh();
}

/**
 * @param {{id: string, path: string}} link
 * @param {boolean} isLink
 */
function confirmRevoke({ id, path }, isLink) {
  const isGone = async () => !(await linksWithin(path)).some((link) => link.id === id);
  return ask({
    title: [`Revoke this ${isLink ? "link" : "share"}?`],
    content: [make("p", {}, "Whoever has it loses their way to ", ...quoted(path), " at once. This cannot be undone.")],
    answers: ["Revoke"],
    risky: true,
    act: () => change(() => send("DELETE", `${site().own}shares/${id}`), isGone),
  });
}

/** @param {Item} link A row of the page of links. */
export async function revoke(link) {
  const isLink = !link.offers.has("colleagues");
  if (!(await confirmRevoke(link, isLink))) return;
  await refresh();
  toast([`Revoked the ${isLink ? "link" : "share"}`]);
}
