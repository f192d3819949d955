import assert from "node:assert/strict";
import { createHash, randomBytes } from "node:crypto";

import { photo } from "./samples.js";
import { act, audit, downloaded, drop, folder, journey, lists, press, sees, signIn, throttle, until, WITH_USERS } from "./stage.js";

journey("a new user drops photos, outlasts a crash, restores and shares", WITH_USERS, async ({ server, open }) => {
  const page = await open(server.url);
  await audit(page);
  await signIn(page, "ada");
  await sees(page, "This folder is empty");
  await audit(page);

  const names = ["IMG_1.jpg", "IMG_2.jpg", "IMG_9.jpg", "IMG_10.jpg", "IMG_11.jpg"];
  const files = { "Trip/Later/": "" };
  for (const [seed, name] of names.entries()) files[`Trip/${name}`] = await photo(page, seed);
  const film = randomBytes(36 << 20);
  const local = folder({ ...files, "film.bin": film });
  await drop(page, [`${local}/Trip`]);
  await sees(page, "Uploaded 6 items");
  await lists(page, ["Trip"]);

  const offsets = [];
  page.on("request", (request) => request.method() === "PATCH" && offsets.push(Number(request.headers()["upload-offset"])));
  await throttle(page, 8 << 20);
  await drop(page, [`${local}/film.bin`]);
  await sees(page, /MB\/s · \d+ s left/);
  await until(() => offsets.length > 1);
  await server.kill();
  await sees(page, "Reconnecting");
  await audit(page);
  await server.start();
  await sees(page, "Uploaded 1 item");
  const { sha256 } = await (await server.call("GET", "film.bin", { query: "?stat" })).json();
  assert.equal(sha256, createHash("sha256").update(film).digest("hex"));
  assert.ok(offsets.slice(1).every((offset) => offset >= 16 << 20), `it began anew: ${offsets}`);
  await press(page, "Close the uploads");

  await press(page, "Trip", "link");
  await lists(page, ["Later", ...names]);
  const widths = () => page.locator(".picture img").evaluateAll((images) => images.map((image) => image.naturalWidth));
  await until(async () => String(await widths()) === "480,480,480,480,480");
  await audit(page);

  await act(page, "IMG_2.jpg", "Delete");
  await lists(page, ["Later", ...names.toSpliced(1, 1)]);
  await press(page, "Trash", "link");
  await lists(page, ["IMG_2.jpg"]);
  await audit(page);
  await press(page, "Restore IMG_2.jpg");
  await sees(page, "The trash is empty");
  await page.goBack();
  await lists(page, ["Later", ...names]);

  await press(page, "Share");
  await press(page, "Create link");
  const link = await page.getByLabel("The link's address").inputValue();
  await audit(page);
  await press(page, "Close");
  await press(page, "Sign out");
  await page.getByLabel("Password").waitFor();
  await page.goto(link);
  await lists(page, ["Later", ...names]);
  await audit(page);
  assert.equal(await page.getByRole("heading", { level: 1 }).textContent(), "Trip");
  assert.equal(await page.getByRole("button").count(), 0);
  const { name, content } = await downloaded(page, () => press(page, "Download IMG_2.jpg", "link"));
  assert.deepEqual([name, content], ["IMG_2.jpg", files["Trip/IMG_2.jpg"]]);
});
