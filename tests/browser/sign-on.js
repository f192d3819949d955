// What the guide to single sign-on has people do in a browser, with a real Keycloak.
// Usage: node sign-on.js URL OTHER_REPLICA. It writes what they would copy into the working folder.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";

import { chromium } from "playwright-core";

const [site, other] = [new URL(process.argv[2]), process.argv[3]];

// The browser's proxy is the load balancer. A sign-in begins at one replica, and ends at the other.
let turn = 0;
const proxy = http.createServer((request, response) => {
  const url = new URL(request.url);
  if (url.hostname !== site.hostname) return response.destroy();
  const isOthers = url.pathname.includes("/oidc/") ? url.pathname.endsWith("callback") : turn++ % 2;
  if (url.host === site.host && isOthers) url.host = other;
  const passed = http.request(url, { method: request.method, headers: request.headers }, (reply) => reply.pipe(response.writeHead(reply.statusCode, reply.rawHeaders)));
  request.pipe(passed.on("error", () => response.destroy()));
});
await once(proxy.listen(0, "127.0.0.1"), "listening");
const browser = await chromium.launch({
  executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
  proxy: { server: `http://127.0.0.1:${proxy.address().port}` },
});

const press = (within, name, role = "button") => within.getByRole(role, { name, exact: true }).click();

async function signIn(name) {
  const page = await (await browser.newContext()).newPage();
  page.setDefaultTimeout(60_000);
  await page.goto(site.href);
  await press(page, "Use single sign-on", "link");
  await page.locator("#username").fill(name);
  await page.locator("#password").fill("secret");
  await press(page, "Sign In");
  await page.waitForURL(`${site.href}home/${name}/`);
  const cookies = await page.context().cookies(site.href);
  fs.writeFileSync(`${name}.cookie`, `cassdav_session=${cookies.find((it) => it.name === "cassdav_session").value}`);
  return page;
}

async function makeToken(page, name) {
  await page.getByTitle("Your account").click();
  await page.getByLabel("Token's name").fill("Laptop");
  await press(page, "Make token");
  fs.writeFileSync(`${name}.token`, await page.getByLabel("The token").inputValue());
}

try {
  const [ada, bob] = [await signIn("ada"), await signIn("bob")];
  await press(ada, "New folder");
  await ada.keyboard.type("plans\n");
  await press(ada, "Actions for plans");
  await press(ada, "Share", "menuitem");
  const dialog = ada.getByRole("dialog");
  await dialog.getByLabel("Share with").selectOption("A colleague");
  await dialog.getByLabel("Their name").fill("bob");
  await dialog.getByLabel("They can").selectOption("Read and write");
  await press(dialog, "Share");
  await dialog.getByText("bob can write").waitFor();
  await dialog.getByLabel("Share with").selectOption("Anyone with a link");
  await press(dialog, "Create link");
  fs.writeFileSync("ada.link", await dialog.getByLabel("The link's address").inputValue());
  await press(dialog, "Close");
  await makeToken(ada, "ada");
  fs.writeFileSync("mount.sh", await ada.locator("#rclone").textContent());

  await press(bob, "Shared with me", "link");
  await bob.getByRole("link", { name: "/home/ada/plans" }).click();
  await bob.getByRole("heading", { name: "plans", exact: true }).waitFor();
  assert.ok(await bob.getByRole("button", { name: "New folder" }).isVisible());
  await makeToken(bob, "bob");
} finally {
  await browser.close();
  proxy.close();
}
