import assert from "node:assert/strict";

import { act, audit, doubleClick, downloaded, gate, journey, lists, pick, press, sees, until } from "./stage.js";

const LOCK = `<lockinfo xmlns="DAV:"><lockscope><exclusive/></lockscope><locktype><write/></locktype></lockinfo>`;

journey("many are copied, moved, deleted and brought back", [], async ({ server, open }) => {
  await server.put({ "a.txt": "a", "b.txt": "b", "c.txt": "c", "to/deep/a.txt": "other" });
  const page = await open(server.url);
  const select = async () => {
    await page.getByLabel("Select a.txt").click();
    await page.getByLabel("Select c.txt").click({ modifiers: ["Shift"] });
    await sees(page, "3 selected");
  };
  await select();
  const zip = await downloaded(page, () => press(page, "Download"));
  assert.deepEqual([zip.name, zip.content.includes("b.txt"), zip.content.includes("deep")], ["files.zip", true, false]);
  await press(page, "Copy");
  await sees(page.getByRole("dialog"), "to");
  await audit(page);
  await pick(page, ["to", "deep"], "Copy here");
  await press(page, "Keep both");
  await sees(page, "Copied 3 items");
  assert.deepEqual(await server.tree("to/deep/"), ["a (2).txt", "a.txt", "b.txt", "c.txt"]);

  await select();
  await press(page, "Delete");
  await lists(page, ["to"]);
  await audit(page);
  await press(page, "Undo");
  await lists(page, ["to", "a.txt", "b.txt", "c.txt"]);

  assert.ok((await server.call("LOCK", "b.txt", { body: LOCK })).ok);
  await select();
  await press(page, "Move");
  await pick(page, ["to", "deep"], "Move here");
  await page.getByLabel("Do the same for the others").check();
  await press(page, "Replace");
  await sees(page, "Could not move “b.txt”. Another program has locked it.");
  await sees(page, "Moved 2 items");
  await lists(page, ["to", "b.txt"]);
  assert.equal(String(await server.read("to/deep/a.txt")), "a");
});

journey("versions are restored, and the trash is emptied", [], async ({ server, open }) => {
  await server.put({ "a.txt": "first", "b.txt": "b" });
  await server.put({ "a.txt": "second" });
  await server.call("DELETE", "b.txt");
  const page = await open(server.url);
  await act(page, "a.txt", "Versions");
  await sees(page, "Current");
  await audit(page);
  assert.equal(String((await downloaded(page, () => press(page, "Download this version", "link"))).content), "first");
  const restore = page.getByRole("button", { name: "Restore" }).first();
  await doubleClick(restore, () => sees(page, "Restored “a.txt”"));
  assert.equal(await page.locator("body.working").count(), 0);
  assert.equal(String(await server.read("a.txt")), "first");
  await server.put({ "a.txt": "third" });
  await restore.click();
  await sees(page, "has changed since the page showed it");
  assert.equal(String(await server.read("a.txt")), "third");

  await page.goto(`${server.url}?deleted`);
  await server.put({ "b.txt": "made meanwhile" });
  await press(page, "Delete b.txt for good");
  await press(page.getByRole("dialog"), "Delete");
  await sees(page, "Deleted “b.txt”");
  assert.equal(String(await server.read("b.txt")), "made meanwhile");
  assert.deepEqual((await (await server.call("GET", "b.txt", { query: "?versions&predecessors" })).json()).entries, []);
  await press(page, "Empty the trash");
  await press(page, "Empty it");
  await sees(page, "The trash is empty");
});

journey("where nothing is kept, a delete asks first", ["--keep", "0s"], async ({ server, open }) => {
  await server.put({ "a.txt": "a" });
  const page = await open(server.url);
  await act(page, "a.txt", "Delete");
  await press(page, "Cancel");
  await act(page, "a.txt", "Delete");
  await sees(page, "This cannot be undone");
  assert.deepEqual(await server.tree(), ["a.txt"]);
  await press(page.getByRole("dialog"), "Delete");
  await sees(page, "Deleted “a.txt”");
  assert.equal(await page.getByText(/^(Undo|Trash)$/).count(), 0);
});

journey("a bad name is refused with the reason", [], async ({ server, open }) => {
  await server.put({ "a.txt": "a" });
  const page = await open(server.url);
  await press(page, "New folder");
  for (const [name, reason] of [[" ", "Type a name"], ["..", "cannot be"], ["a.txt", "is taken"], ["a/b", "slash"], ["-", "reserved"], ["é".repeat(600), "the limit is 1024"]]) {
    await page.getByRole("textbox", { name: "Name" }).fill(name);
    await press(page, "Create");
    await sees(page.getByRole("alert"), reason);
  }
  await audit(page);
  assert.deepEqual(await server.tree(), ["a.txt"]);
});

journey("odd names stay text, and work in every action", [], async ({ server, open }) => {
  const odd = `<img src=x onerror=alert(1)> "it's" &amp; 100% #1 ?a=b+c \\ \u202etxt.exe \u2069שלום `;
  const name = odd + "é".repeat(Math.floor((1010 - Buffer.byteLength(odd)) / 2));
  const [renamed, content] = [`2${name}`, Buffer.alloc(5 << 20, "text ")];
  const page = await open(server.url);
  const named = async (text, answer) => {
    await page.getByRole("textbox", { name: "Name" }).fill(text);
    await press(page.getByRole("dialog"), answer);
  };
  const choose = async (action) => {
    await page.locator("[data-action=menu]").last().click();
    await press(page, action, "menuitem");
  };
  await press(page, "New folder");
  await named(name, "Create");
  await page.locator("a.open").click();
  await until(async () => (await page.locator("h1").textContent()) === name);

  for (const buffer of [Buffer.from("small"), content]) {
    await press(page, "Upload");
    const [chooser] = await Promise.all([page.waitForEvent("filechooser"), press(page, "Files", "menuitem")]);
    await chooser.setFiles({ name, mimeType: "text/plain", buffer });
    if (buffer === content) await press(page, "Replace");
    await sees(page.locator("tbody"), buffer === content ? "5.2 MB" : "5 B");
  }
  await lists(page, [name]);
  await audit(page);
  await press(page, "Close the uploads");
  await choose("Rename");
  await named(renamed, "Rename");
  await lists(page, [renamed]);
  await choose("Copy");
  await press(page, "Copy here");
  await sees(page, "Copied");
  await choose("Delete");
  await press(page, "Undo");
  await sees(page, "Restored");
  await choose("Move");
  await press(page, "Up");
  await sees(page.locator(".whereabouts"), "Files");
  await press(page, "Move here");
  await sees(page, "Moved");
  assert.equal((await server.tree()).length, 3);

  await page.locator("a.open").click();
  await sees(page.locator("pre"), "text text");
  await press(page, "Close");
  assert.ok(content.equals((await downloaded(page, () => choose("Download"))).content));
  await choose("Share");
  await press(page, "Create link");
  await page.goto(await page.getByLabel("The link's address").inputValue());
  assert.ok((await page.locator("h1").textContent()).startsWith(`2${odd}`));
  await page.goto(`${server.url}?find=${encodeURIComponent(odd)}`);
  assert.equal(await page.locator("a.open").count(), 3);
  await audit(page);
  assert.equal(await page.locator("img[src=x]").count(), 0);
});

journey("a large batch shows its progress, can be stopped, and is undone whole", [], async ({ server, open }) => {
  const names = Array.from({ length: 30 }, (_, number) => `${number + 10}.txt`);
  await server.put(Object.fromEntries(names.map((name) => [name, name])));
  const page = await open(server.url);
  let deletes = 0;
  const held = await gate(page, (request) => request.method() === "DELETE" && ++deletes > 21);
  await page.getByLabel("Select all").click();
  await press(page, "Delete");
  await until(() => deletes === 25);
  await audit(page);
  await press(page, "Stop");
  held.open();
  await sees(page, "Deleted 25 items");
  await sees(page, "5 selected");
  await press(page, "Undo");
  await lists(page, names);
});
