import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

import { audit, journey, lists, PHONE, press, sees } from "./stage.js";

const read = async (server, names) => (await server.call("GET", names)).text();

journey("a burst is found on the timeline, looked at from before, and rewound", [], async ({ server, open }) => {
  await server.put({ "team/plan <b>.txt": "good", "team/sub/notes.txt": "good" });
  await sleep(20);
  await server.put({ "team/plan <b>.txt": "locked", "team/sub/notes.txt": "locked" });
  await server.put({ "team/ransom.txt": "pay" });
  const page = await open(server.href("team/"));
  await press(page, "Timeline", "link");
  await sees(page, "2 changed");
  await audit(page);
  await page.getByRole("textbox", { name: "A moment" }).fill("2020-01-01T12:00");
  await press(page, "Show it as it was");
  await sees(page, "reaches back only to");
  await page.goBack();

  await page.locator(".bars a").first().click();
  await lists(page, ["sub", "plan <b>.txt"]);
  await audit(page);
  await press(page, "sub", "link");
  await press(page, "notes.txt", "link");
  await sees(page, "good");
  await page.goto(server.href("team/", "?timeline"));
  await press(page, "Just before", "link");
  await audit(await open(page.url(), PHONE));
  await press(page, "Rewind to this");
  await sees(page, "Nothing has changed yet. It would be: 2 restored, 1 removed");
  assert.equal(await read(server, "team/sub/notes.txt"), "locked");
  await audit(page);
  await press(page, "Rewind now");
  await sees(page, "Done: 2 restored, 1 removed");
  assert.equal(await read(server, "team/sub/notes.txt"), "good");
  await press(page, "Undo");
  await sees(page, "It would be: 3 restored, 0 removed");
});

journey("the trash is searched, looked into, restored from and emptied", [], async ({ server, open }) => {
  await server.put({ "a/b/one.txt": "1", "a/two.txt": "2", "old/x/needle.txt": "found", "old/hay.txt": "hay" });
  for (const names of ["a/b/one.txt", "a/two.txt", "old"]) await server.call("DELETE", names);
  await server.put({ "old/new.txt": "new" });
  const page = await open(server.href("", "?deleted"));
  await lists(page, ["one.txt", "two.txt", "old"]);
  await sees(page, "Deleted in /a/b");
  await audit(page);
  await audit(await open(page.url(), PHONE));
  for (const name of ["one.txt", "two.txt"]) await page.getByLabel(`Select ${name}`).check();
  await press(page, "Restore these");
  await lists(page, ["old"]);
  assert.equal(await read(server, "a/b/one.txt"), "1");

  await page.getByLabel("Search the trash by name").fill("needle");
  await page.keyboard.press("Enter");
  await lists(page, ["needle.txt"]);
  await press(page, "Restore needle.txt");
  await sees(page, "Restored “needle.txt”");
  assert.equal(await read(server, "old/x/needle.txt"), "found");

  await page.goto(server.href("", "?deleted"));
  await press(page, "old", "link");
  await lists(page, ["x", "hay.txt"]);
  await page.goBack();
  await press(page, "Restore old under another name");
  await page.getByLabel("Name", { exact: true }).fill("older");
  await page.keyboard.press("Enter");
  await sees(page, "Restored as");
  assert.equal(await read(server, "older/hay.txt"), "hay");

  await press(page, "Empty the trash");
  await press(page, "Empty it");
  await sees(page, "The trash is empty");
  assert.equal(await read(server, "old/new.txt"), "new");
});

journey("a file's versions are told from those of an earlier file of its name", [], async ({ server, open }) => {
  await server.put({ "f.txt": "predecessor" });
  await server.call("DELETE", "f.txt");
  await server.put({ "f.txt": "own" });
  await server.put({ "f.txt": "present" });
  const page = await open(server.href("f.txt", "?versions"));
  await audit(page);
  for (const [table, text] of [["Versions", "own"], ["Others that had this name", "predecessor"]]) {
    await page.getByRole("table", { name: table }).getByTitle("Preview this version").click();
    await sees(page, "Earlier version");
    assert.equal(await page.locator("pre").textContent(), text);
    assert.equal(await page.getByRole("button", { name: "Edit" }).count(), 0);
    await page.goBack();
  }
});
