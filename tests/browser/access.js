import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";

import { act, audit, downloaded, drop, folder, journey, lists, PASSWORD, press, sees, signIn, WITH_USERS } from "./stage.js";

journey("a user signs in, and sees only what they may do", WITH_USERS, async ({ server, open }) => {
  await server.put({ "docs/a.txt": "a" });
  const page = await open(server.href("docs/"));
  await signIn(page, "reader", "a guess");
  await sees(page, "The name or the password is wrong");
  await audit(page);
  await signIn(page, "reader");
  await lists(page, ["a.txt"]);
  assert.equal(await page.evaluate(() => document.cookie), "");
  await page.getByLabel("Select a.txt").check();
  const buttons = await page.getByRole("button").allInnerTexts();
  assert.deepEqual(buttons.filter(Boolean), ["Sign out", "Share", "Download"]);
  await press(page, "Actions for a.txt");
  assert.deepEqual(await page.getByRole("menuitem").allInnerTexts(), ["Download", "Share", "Versions"]);
  await page.keyboard.press("Escape");
  await drop(page, [`${folder({ "b.txt": "b" })}/b.txt`]);
  await sees(page, "You cannot upload here");

  await page.context().clearCookies();
  await act(page, "a.txt", "Share");
  await sees(page.getByRole("dialog"), "You are signed out");
});

journey("by Basic, a user can share but not sign out", WITH_USERS, async ({ server, open }) => {
  const page = await open(`${server.url}-/private/`, { httpCredentials: { username: "ada", password: PASSWORD } });
  await press(page, "Share");
  await press(page, "Create link");
  await sees(page, "Copy it now");
  assert.equal(await page.getByText("Sign out").count(), 0);
});

journey("a link takes uploads behind its password, until it is revoked", WITH_USERS, async ({ server, open }) => {
  await server.put({ "inbox/a.txt": "private", "inbox/large.bin": "private" });
  const owner = await open(server.url);
  await signIn(owner, "ada");
  await act(owner, "inbox", "Share");
  await owner.getByLabel("Visitors can").selectOption("Upload only");
  await owner.getByLabel("The link ends").selectOption("In a day");
  await owner.getByLabel("Password").fill("open sesame");
  await press(owner, "Create link");
  await sees(owner, "Upload only, with a password, until Tomorrow");
  await press(owner.getByRole("dialog"), "Copy");
  await sees(owner, "Copied");

  const visitor = await open(await owner.getByLabel("The link's address").inputValue());
  for (const [password, answer] of [["a guess", "That password is wrong"], ["open sesame", "Drop files or folders here"]]) {
    await visitor.getByLabel("Password").fill(password);
    await press(visitor, "Open");
    await sees(visitor, answer);
  }
  await visitor.waitForLoadState();
  await audit(visitor);
  const large = randomBytes(5 << 20);
  const local = folder({ "a.txt": "gift", "large.bin": large });
  await drop(visitor, [`${local}/a.txt`, `${local}/large.bin`]);
  await sees(visitor, "Uploaded 2 items");
  assert.equal(`${await server.read("inbox/a.txt")} ${await server.read("inbox/a (2).txt")}`, "private gift");
  assert.ok(large.equals(await server.read("inbox/large (2).bin")));

  await press(owner, "Close");
  await press(owner, "Links", "link");
  await sees(owner, "Shared links");
  await audit(owner);
  await press(owner, "Revoke the link to /inbox");
  await press(owner.getByRole("dialog"), "Revoke");
  await sees(owner, "Nothing is shared");
  await visitor.reload();
  await sees(visitor, "This link does not work");
  await audit(visitor);
});

journey("a link to a file has a page to download it from", WITH_USERS, async ({ server, open }) => {
  await server.put({ "private/notes.txt": "dear reader" });
  const page = await open(await server.share({ path: "/private/notes.txt" }));
  await sees(page, "dear reader");
  await audit(page);
  assert.ok(!(await page.content()).includes("private"));
  const { name, content } = await downloaded(page, () => press(page, "Download", "link"));
  assert.deepEqual([name, String(content)], ["notes.txt", "dear reader"]);
});

journey("a file that takes a folder's name cannot pass for its page", [], async ({ server, open }) => {
  await server.put({ "sub/": undefined });
  const page = await open(server.url);
  const assets = await page.locator("#page").getAttribute("data-assets");
  await server.call("DELETE", "sub");
  const body = `<div id="page" data-assets="${assets}">Imitation</div>`;
  await server.call("PUT", "sub", { body, headers: { "content-type": "text/html" } });
  await press(page, "sub", "link");
  await sees(page, "Imitation");
  assert.equal(await page.evaluate(() => origin), "null");
});
