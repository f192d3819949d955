import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";

import { act, audit, drop, folder, gate, journey, lists, pick, press, sees, signIn, until, withUsers } from "./stage.js";

const CHANGED = "has changed since the page showed it";

journey("an action applies to what the page showed, or to nothing", [], async ({ server, open }) => {
  await server.put({ "a.txt": "first", "dir/old.txt": "old", "to/": undefined });
  const page = await open(server.url);
  await server.put({ "a.txt": "second" });
  await act(page, "a.txt", "Delete");
  await sees(page, CHANGED);
  await press(page, "Dismiss");

  await server.move("dir", "away");
  await server.put({ "dir/new.txt": "new" });
  await act(page, "dir", "Rename");
  await page.keyboard.type("other\n");
  await sees(page.getByRole("dialog"), CHANGED);
  await press(page, "Cancel");
  await lists(page, ["away", "dir", "to", "a.txt"]);

  await act(page, "a.txt", "Delete");
  await sees(page, "Deleted “a.txt”");
  await server.put({ "a.txt": "third" });
  await press(page, "cassdav", "link");
  await act(page, "a.txt", "Delete");
  const undo = page.getByRole("button", { name: "Undo" });
  await undo.nth(1).waitFor();
  await undo.first().click();
  await sees(page, "Restored “a.txt”");
  assert.equal(String(await server.read("a.txt")), "second");

  await server.call("DELETE", "a.txt");
  await page.goto(`${server.url}?deleted`);
  await server.put({ "a.txt": "newer" });
  await page.getByRole("button", { name: "Restore a.txt", exact: true }).first().click();
  await sees(page, "Something else has its name now");
  assert.equal(String(await server.read("a.txt")), "newer");

  await page.goto(server.href("to/"));
  await server.move("to", "away/to");
  await server.put({ "to/": undefined });
  await drop(page, [`${folder({ "b.txt": "b" })}/b.txt`]);
  await sees(page, "Its folder was moved or deleted");
  assert.deepEqual(await server.tree("to/"), []);
});

journey("a move goes to the folder that is named, merges folders, and can be undone", [], async ({ server, open }) => {
  const files = { "trip/a.txt": "new", "trip/day/b.txt": "b", "to/trip/a.txt": "old", "to/trip/day/kept.txt": "kept" };
  await server.put(files);
  const [page, before] = [await open(server.url), await server.tree()];
  const dialog = page.getByRole("dialog");
  await act(page, "trip", "Move");
  const slow = await gate(page, (request) => request.url().includes("/to?"));
  await press(dialog, "to");
  await sees(page.locator(".whereabouts"), "to");
  assert.ok(await dialog.getByRole("button", { name: "Move here" }).isDisabled());
  slow.open();
  await press(dialog, "Move here");
  await sees(dialog, "“trip” is in “to” already");
  assert.deepEqual(await dialog.getByRole("button").allInnerTexts(), ["Cancel", "Keep both", "Merge"]);
  await page.keyboard.press("Enter");
  await press(dialog, "Replace");
  await press(dialog, "Merge");
  await sees(page, "Moved “trip” to “to”");
  assert.deepEqual(await server.tree(), ["to/", "to/trip/", "to/trip/a.txt", "to/trip/day/", "to/trip/day/b.txt", "to/trip/day/kept.txt"]);
  assert.equal(String(await server.read("to/trip/a.txt")), "new");
  await press(page, "Undo");
  await sees(page, "Moved back “trip”");
  assert.deepEqual(await server.tree(), before);
  for (const [names, content] of Object.entries(files)) assert.equal(String(await server.read(names)), content);

  await act(page, "trip", "Move");
  await pick(page, ["to", "Move here", "Merge", "Skip"], "Merge");
  await sees(page, "Moved part of “trip” to “to”");
  assert.deepEqual(await server.tree("trip/"), ["a.txt"]);

  await act(page, "trip", "Copy");
  await press(dialog, "New folder");
  await page.keyboard.type("made \n");
  await sees(page.locator(".whereabouts"), "made");
  await audit(page);
  await press(dialog, "Copy here");
  await sees(page, "Copied “trip” to “made”");
  assert.deepEqual(await server.tree("made/"), ["trip/", "trip/a.txt"]);

  // An Undo goes on past a file that has changed since.
  await server.put({ "m/1.txt": "1", "m/2.txt": "2", "m/3.txt": "3", "to/m/3.txt": "" });
  await page.reload();
  await act(page, "m", "Move");
  await pick(page, ["to", "Move here"], "Merge");
  await sees(dialog, "It is empty, and is not kept if you replace it.");
  await press(dialog, "Replace");
  await sees(page, "Moved “m” to “to”");
  await server.put({ "to/m/2.txt": "changed" });
  await press(page, "Undo");
  await sees(page, "Could not move back all of “m”");
  await sees(page, "Moved back part of “m”");
  assert.deepEqual([await server.tree("m/"), await server.tree("to/m/")], [["1.txt", "3.txt"], ["2.txt"]]);

  await server.put({ "x/z.txt": "outer", "x/x/z.txt": "inner" });
  await page.goto(server.href("x/"));
  await page.getByLabel("Select all").check();
  await press(page, "Move");
  await pick(page, ["Up"], "Move here");
  await sees(dialog, "This name is taken");
  assert.deepEqual(await dialog.getByRole("button").allInnerTexts(), ["Cancel", "Skip", "Keep both"]);
  await press(dialog, "Keep both");
  await sees(page, "Moved 2 items");
  assert.deepEqual([String(await server.read("z.txt")), String(await server.read("x (2)/z.txt"))], ["outer", "inner"]);
});

journey("an upload stays in its folder, or says that the folder has left", [], async ({ server, open }) => {
  const files = Object.fromEntries(["a", "b", "c", "d", "sub/e"].map((name) => [`trip/${name}.txt`, name]));
  const local = folder({ ...files, "large.bin": randomBytes(17 << 20) });
  const page = await open(server.url);
  let held = await gate(page, (request) => request.method() === "PUT");
  await drop(page, [`${local}/trip`]);
  await held.reached;
  await press(page, "cassdav", "link");
  await act(page, "trip", "Delete");
  await sees(page, "Files are still being uploaded into it");
  await server.move("trip", "renamed");
  held.open();
  await sees(page, "Uploaded 5 items");
  assert.deepEqual(await server.tree(), ["", "a.txt", "b.txt", "c.txt", "d.txt", "sub/", "sub/e.txt"].map((name) => `renamed/${name}`));

  held = await gate(page, (request) => request.method() === "PUT");
  await drop(page, [`${local}/trip`]);
  await held.reached;
  await server.call("DELETE", "trip");
  held.open();
  await sees(page, "Nothing uploaded, 5 failed");
  assert.equal((await server.call("GET", "trip")).status, 404);

  await page.goto(server.href("renamed/"));
  let parts = 0;
  held = await gate(page, (request) => request.method() === "PATCH" && ++parts);
  await drop(page, [`${local}/large.bin`]);
  await held.reached;
  await server.call("DELETE", "renamed");
  held.open();
  await sees(page, "Its folder was moved or deleted");
  assert.equal(parts, 1);
});

const HOME = withUsers({ homer: `{ "/homes/homer" = "write", "/homes/inbox" = "upload" }` });

journey("a home folder is deleted only after a question, and a tab acts only as its user", HOME, async ({ server, open }) => {
  await server.put({ "homes/homer/a.txt": "a", "homes/inbox/": undefined });
  const page = await open(server.href("homes/"));
  await signIn(page, "homer ");
  await act(page, "homer", "Delete");
  await sees(page, "a whole folder that you were given");
  await press(page.getByRole("dialog"), "Delete");
  await sees(page, "Deleted “homer”");
  await press(page, "Trash", "link");
  await press(page, "Restore homer");
  await sees(page, "The trash is empty");

  await page.goto(server.href("homes/homer/"));
  const other = await page.context().newPage();
  const become = async (name) => {
    await other.goto(`${server.url}-/sign-in`);
    await signIn(other, name);
    await page.bringToFront();
  };
  await become("ada");
  await act(page, "a.txt", "Delete");
  await sees(page.locator(".toast"), "Sign in as homer in another tab and try again");
  assert.equal(await page.locator(".who").innerText(), "homer");
  await press(page, "Dismiss");
  await drop(page, [`${folder({ "b.txt": "b" })}/b.txt`]);
  await sees(page, "someone else has signed in. Sign in as homer");
  assert.deepEqual(await server.tree("homes/homer/"), ["a.txt"]);
  await become("homer");
  await press(page, "Retry");
  await until(async () => (await (await server.call("GET", "homes/homer/b.txt", { query: "?stat" })).json()).owner === "homer");

  await act(page, "a.txt", "Move");
  await pick(page, ["Up", "inbox"], "Move here");
  await sees(page, "not take anything out of it. This cannot be undone.");
  assert.deepEqual(await server.tree("homes/inbox/"), []);
  await press(page.getByRole("dialog"), "Move");
  await sees(page, "Moved “a.txt” to “inbox”");
});
