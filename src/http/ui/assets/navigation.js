// Going from page to page without leaving the document, so that uploads go on.

import { around, find, findAll, site } from "./dom.js";
import { localise } from "./format.js";
import { itemOf } from "./listing.js";
import { send } from "./requests.js";

const RELEASE = site().assets;
/** Counts loads, so that a slow one cannot replace a later one. */
let loads = 0;
let navigating = false;
let shown = here();

function here() {
  return location.pathname + location.search;
}

/**
 * An empty document if the answer is not the server's own page: a file may have taken a folder's name.
 * @param {string} url
 * @returns {Promise<Document>}
 */
export async function fetchPage(url) {
  const answer = await send("GET", url, { page: true });
  return answer.getResponseHeader("X-Cassdav-Page") ? answer.response : new Document();
}

/** @param {Document} loaded */
function show(loaded) {
  const page = find("#page", loaded);
  // The script of another release can wait until no upload would be lost.
  if (!page || (page.dataset.assets !== RELEASE && !find(".uploads"))) return location.reload();
  const copy = document.importNode(page, true);
  localise(copy);
  find("#page")?.replaceWith(copy);
  document.title = loaded.title;
  shown = here();
  dispatchEvent(new Event("shown"));
}

/**
 * @param {string} url
 * @param {number} [restoredScroll] Given when the history has moved there already.
 */
export async function go(url, restoredScroll) {
  const load = ++loads;
  navigating = true;
  document.body.classList.add("loading");
  try {
    const loaded = await fetchPage(url);
    if (load !== loads) return;
    if (restoredScroll === undefined && url !== location.href) {
      history.replaceState(scrollY, "");
      history.pushState(0, "", url);
    }
    show(loaded);
    (find("#page [autofocus]") ?? find("main"))?.focus({ preventScroll: true });
    scrollTo(0, restoredScroll ?? 0);
    if (location.hash === "#found" && restoredScroll === undefined) {
      find("#found")?.scrollIntoView();
      find("#found a.open")?.focus();
    }
  } finally {
    if (load === loads) {
      navigating = false;
      document.body.classList.remove("loading");
    }
  }
}

/**
 * Shows the page as it now is, with the same selection and focus.
 * @param {string} [focusPath] The entry to focus on instead.
 */
export async function refresh(focusPath) {
  if (navigating) return;
  const load = ++loads;
  const loaded = await fetchPage(here());
  // Not from under a click or a menu.
  while (find("#page :is(:active, .menu)")) await new Promise((resolve) => setTimeout(resolve, 100));
  if (load !== loads || (!find("#page", loaded) && find(".uploads"))) return;
  // It stays its user's page, so that they can sign in again and go on.
  const [{ user }, page] = [site(), find("#page", loaded)];
  if (user && page && page.dataset.user !== user) return;
  const active = document.activeElement;
  const mark = (/** @type {Element | null} */ element) =>
    [itemOf(element).path, element?.className, element?.ariaLabel, element?.textContent].join("\n");
  const [before, hadFocus] = [mark(active), active?.closest("#page")];
  show(loaded);
  const wanted = findAll("a.open").find((link) => itemOf(link).path === focusPath);
  if (wanted) wanted.focus();
  else if (hadFocus) {
    const same = findAll("#page :is(a, button, input)").find((element) => mark(element) === before);
    (same ?? find("main"))?.focus({ preventScroll: true });
  }
}

/**
 * Where a form whose method is GET leads.
 * @param {HTMLFormElement} form
 */
export function submittedUrl(form) {
  return `${form.action}?${new URLSearchParams([...new FormData(form)].map(([name, value]) => [name, String(value)]))}`;
}

/**
 * Whether a key is held, which leaves the click to the browser.
 * @param {MouseEvent} event
 */
export function hasModifier({ ctrlKey, metaKey, shiftKey, altKey }) {
  return ctrlKey || metaKey || shiftKey || altKey;
}

/**
 * The link that a click follows in this tab, if any.
 * @param {MouseEvent} event
 */
export function followed(event) {
  const link = around(event, "a[href]:not([download], [target], .skip)");
  const isPlain = !(event.defaultPrevented || hasModifier(event));
  return isPlain && link instanceof HTMLAnchorElement ? link : undefined;
}

export function watchNavigation() {
  addEventListener("click", async (event) => {
    const link = followed(event);
    if (!link) return;
    event.preventDefault();
    link.closest("dialog")?.close();
    await go(link.href);
  });
  addEventListener("submit", async (event) => {
    const form = around(event, "form[role=search], .pages form");
    if (!(form instanceof HTMLFormElement)) return;
    event.preventDefault();
    await go(submittedUrl(form));
  });
  addEventListener("popstate", async ({ state }) => {
    if (here() !== shown || navigating) await go(location.href, state ?? 0);
  });
}
