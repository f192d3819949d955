import assert from "node:assert/strict";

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
