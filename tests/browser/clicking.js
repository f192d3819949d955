import assert from "node:assert/strict";

import { act, doubleClick, drop, folder, journey, lists, press, sees } from "./stage.js";

journey("the second click of a double click does nothing", [], async ({ server, open }) => {
  await server.put({ "a/b/c/": undefined, "one.txt": "old", "two.txt": "old" });
  const page = await open(server.url);
  const dialog = page.getByRole("dialog");

  await act(page, "one.txt", "Move");
  await doubleClick(dialog.getByRole("button", { name: "a", exact: true }), () => dialog.getByRole("button", { name: "b", exact: true }).waitFor());
  await press(dialog, "Cancel");

  const local = folder({ "one.txt": "new", "two.txt": "new" });
  await drop(page, [`${local}/one.txt`, `${local}/two.txt`]);
  await doubleClick(dialog.getByRole("button", { name: "Replace" }), (asked) => dialog.filter({ hasNotText: /one|two/.exec(asked)[0] }).waitFor());
  await press(dialog, "Skip");
  await sees(page, "1 skipped");
  assert.deepEqual([String(await server.read("one.txt")), String(await server.read("two.txt"))].sort(), ["new", "old"]);

  await doubleClick(page.getByRole("link", { name: "a", exact: true }), () => lists(page, ["b"]));
  assert.equal(await page.locator("body.loading").count(), 0);
  await lists(page, ["b"]);

  for (const name of ["one.txt", "two.txt"]) await server.call("DELETE", name);
  await page.goto(`${server.url}?deleted`);
  await doubleClick(page.getByRole("button", { name: "Restore one.txt", exact: true }).first(), () => sees(page, "Restored"));
  assert.equal(await page.locator("body.working").count(), 0);
  assert.equal(await page.getByText("Deleted ·").count(), 1);
  assert.equal((await server.call("GET", "two.txt")).status, 404);
});
