import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { json, text } from "node:stream/consumers";

import { PASSWORD, PHONE, WITH_USERS, audit, journey, press, sees, signIn } from "./stage.js";

const FLAGS = [...WITH_USERS, "--homes", "/home"];

journey("an administrator adds a person, who looks after their own account, and later offboards them", FLAGS, async ({ server, open }) => {
  const admin = await open(`${server.url}-/groups`, { javaScriptEnabled: false });
  await signIn(admin, "root");
  await admin.getByLabel("Name").fill("staff");
  await admin.getByLabel("Grants, one to a line").fill("\n Write  /the team \n");
  await press(admin, "Add group");
  await press(admin, "Users", "link");
  await admin.getByLabel("Name", { exact: true }).fill("zoë");
  await admin.getByLabel("Password").fill(PASSWORD);
  await admin.getByLabel("Groups").fill("staff");
  await press(admin, "Add user");
  await sees(admin, "Offboarding");

  const page = await open(server.url, PHONE);
  await signIn(page, "zoë");
  assert.equal(page.url(), server.href("home/zoë/"));
  await audit(page);
  await page.getByTitle("Your account").click();
  await sees(page, "/the team");
  await page.getByLabel("Token's name").fill("<b>phone</b>");
  await page.getByLabel("There it may").selectOption("Only read");
  await press(page, "Make token");
  const headers = { authorization: `Bearer ${await page.getByLabel("The token").inputValue()}` };
  const status = async (method, names) => (await server.call(method, names, { headers })).status;
  assert.deepEqual([await status("GET", "home/zoë/"), await status("MKCOL", "home/zoë/d")], [200, 403]);
  const [{ id }] = (await (await fetch(`${server.url}-/me/tokens`, { headers })).json()).tokens;
  assert.equal(await page.getByLabel("Access key ID").inputValue(), id.replaceAll("-", "").toUpperCase());
  assert.match(await page.getByLabel("Secret access key").inputValue(), /^[\w-]{40}$/);
  await audit(page);
  await press(page, "Account", "link");
  await page.getByLabel("Old password").fill(PASSWORD);
  for (const label of ["New password", "New password again"]) await page.getByLabel(label, { exact: true }).fill("another");
  await Promise.all([page.waitForEvent("load"), press(page, "Change password")]);
  await sees(page, "This browser");
  await audit(page);
  await Promise.all([page.waitForEvent("load"), press(page, "Revoke the token <b>phone</b>")]);
  assert.equal(await status("GET", "home/zoë/"), 401);

  await admin.getByLabel("Successor").fill("ada");
  await press(admin, "Disable");
  await sees(admin, "Disabled.");
  assert.deepEqual(await server.tree("home/ada/"), ["zoë/"]);
  await page.reload();
  await signIn(page, "root");
  const lockinfo = `<lockinfo xmlns="DAV:"><lockscope><exclusive/></lockscope><locktype><write/></locktype></lockinfo>`;
  await server.call("LOCK", "report", { body: lockinfo });
  for (const names of ["users", "users/zoë", "groups", "locks"]) {
    await page.goto(server.href(`-/${names}`));
    await audit(page);
  }
  await press(page, "Break the lock on /report");
  await sees(page, "Nothing is locked");
});

journey("an administrator finds who deleted a file, exports that, and adds a webhook", [...WITH_USERS, "--hook-allow", "127.0.0.1"], async ({ server, open }) => {
  const received = [];
  const receiver = createServer(async (request, response) => {
    received.push(...(await json(request)).events.map(({ op }) => op));
    response.end();
  });
  await once(receiver.listen(0, "127.0.0.1").unref(), "listening");
  await server.call("PUT", "<b>plan", { body: "x" });
  await server.call("DELETE", "<b>plan");

  const page = await open(server.url, PHONE);
  await signIn(page, "root");
  await page.locator('a[href$="?activity"]').click();
  await sees(page, /root deleted\s+\/<b>plan/);
  await audit(page);
  await press(page, "Search the audit", "link");
  await page.getByLabel("Kind").selectOption("delete");
  await press(page, "Filter");
  await page.locator('a[href*="op=delete&format=csv"]').waitFor();
  assert.equal(await page.getByRole("main").getByRole("listitem").count(), 1);
  await audit(page);
  const [download] = await Promise.all([page.waitForEvent("download"), press(page, "Export CSV", "link")]);
  assert.match(await text(await download.createReadStream()), /\r\n"[^"]+","delete","root","\/<b>plan",[^\n]+\n$/);

  await press(page, "Webhooks", "link");
  await page.getByLabel("The receiver’s URL").fill(`http://127.0.0.1:${receiver.address().port}/`);
  await press(page, "Add webhook");
  await sees(page, /whsec_/);
  await audit(page);
  await press(page, "Send a test");
  await sees(page, "The test was delivered.");
  assert.deepEqual(received, ["test"]);
  await press(page, "Delete");
  await sees(page, "There are none.");
});
