import assert from "node:assert/strict";

import { act, audit, doubleClick, journey, press, sees } from "./stage.js";

journey("a link is shown with its own terms, ends by default, follows a rename, and is known to be dead", [], async ({ server, open }) => {
  await server.put({ "trip/a.txt": "a" });
  const page = await open(server.url);
  const [dialog, addresses] = [page.getByRole("dialog"), page.getByLabel("The link's address")];
  const links = async () => (await (await server.call("GET", "-/shares")).json()).shares;
  await act(page, "trip", "Share");
  await doubleClick(dialog.getByRole("button", { name: "Create link" }), () => sees(dialog, "no password, until"));
  await addresses.press("Enter");
  await sees(dialog, "Copied");
  assert.ok(await dialog.getByLabel("Password").isHidden());
  const [first, ...others] = await links();
  assert.deepEqual([Math.round((Date.parse(first.expires) - Date.now()) / 86_400_000), others], [7, []]);

  await press(dialog, "Make another");
  await dialog.getByLabel("Password").fill("secret");
  await page.keyboard.press("Enter");
  await sees(dialog, "with a password");
  assert.equal(await addresses.count(), 2);
  await audit(page);
  await doubleClick(dialog.getByRole("button", { name: "Revoke" }).first(), () => sees(page, "Revoke this link?"));
  assert.equal((await links()).length, 2);
  await press(page.getByRole("dialog", { name: "Revoke this link?" }), "Revoke");
  await dialog.getByText("with a password").waitFor({ state: "detached" });
  assert.deepEqual(await links(), [first]);
  await press(dialog, "Close");

  await act(page, "trip", "Rename");
  await page.keyboard.type("journey\n");
  await page.getByRole("link", { name: "journey", exact: true }).waitFor();
  assert.deepEqual((await links()).map(({ path, fault }) => [path, fault]), [["/journey", null]]);
  await server.call("DELETE", "journey");
  await press(page, "Links", "link");
  await sees(page, "This link does not work. What it shared was deleted.");
  await audit(page);
});
