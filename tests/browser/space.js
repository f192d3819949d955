import assert from "node:assert/strict";

import { act, audit, drop, folder, journey, lists, PHONE, press, sees, signIn, until, WITH_USERS } from "./stage.js";

const stat = async (server, names) => (await server.call("GET", names, { query: "?stat" })).json();

journey("folders show their sizes, and the map leads down to the largest file", [], async ({ server, open }) => {
  await server.put({ "a/x": "x".repeat(2000), "b/c/huge <b>": "x".repeat(90_000), "b/c/tiny": "x", "b/d/y": "x".repeat(8000), "z": "x".repeat(500) });
  await until(async () => (await stat(server, "")).tree.bytes === 100_501);
  const page = await open(server.url);
  assert.deepEqual(await page.locator("tbody .size").allTextContents(), ["2.0 kB", "98.0 kB", "500 B"]);
  await press(page, "Size", "link");
  await lists(page, ["b", "a", "z"]);

  await press(page, "Space and rules", "link");
  await sees(page, "100.5 kB in 5 files");
  await audit(page);
  for (const names of [["c", "d"], ["huge <b>", "tiny"]]) {
    // The largest tile takes the middle of the map.
    await page.locator(".map a").first().click();
    await lists(page, names);
  }
  const phone = await open(server.href("", "?space"), PHONE);
  await audit(phone);
});

journey("an administrator sets rules, and is told what they remove", WITH_USERS, async ({ server, open }) => {
  await server.put({ "q/old.txt": "x".repeat(4000), "q/sub/": "" });
  await server.put({ "q/old.txt": "x".repeat(9500) });
  const page = await open(server.href("q/", "?space"));
  await signIn(page, "root");
  await press(page, "Rules");
  await page.getByLabel("Quota").fill("lots");
  await press(page, "Save");
  await sees(page, "a size such as");
  await page.getByLabel("Quota").fill("10 kB");
  await page.getByLabel("Keep history for").fill("0s");
  await audit(page);
  await press(page, "Save");
  await sees(page, "1 item of history (4.0 kB) will be gone for good");
  assert.deepEqual((await stat(server, "q/")).rules, {});
  await press(page, "Apply");
  await sees(page, "9.5 kB of 10.0 kB");
  assert.deepEqual((await stat(server, "q/")).rules, { quota_bytes: 10_000, keep: "0s" });
  assert.equal(await page.locator(".rules .full progress").evaluate((bar) => bar.position), 0.95);

  const writer = await open(server.href("q/"));
  await signIn(writer, "ada");
  await sees(writer, "What is deleted or replaced here is gone for good");
  await audit(writer);
  await drop(writer, [`${folder({ "big.txt": "x".repeat(600) })}/big.txt`]);
  await sees(writer, "has a quota of 10000 bytes and holds 9500");
  await act(writer, "old.txt", "Delete");
  await sees(writer, "This cannot be undone");
  // So does a search from above, where history is kept.
  const searcher = await open(server.href("", "?find=old"));
  await signIn(searcher, "ada");
  await act(searcher, "old.txt", "Delete");
  await sees(searcher, "This cannot be undone");
});
