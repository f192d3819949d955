import assert from "node:assert/strict";

import { audio, pdf, photo, video } from "./samples.js";
import { audit, journey, press, sees, until } from "./stage.js";

async function seek(player, seconds) {
  await until(() => player.evaluate((media) => media.readyState > 0));
  const landed = await player.evaluate(
    (media, seconds) => new Promise((resolve) => Object.assign(media, { onseeked: () => resolve(media.currentTime), currentTime: seconds })),
    seconds,
  );
  assert.ok(Math.abs(landed - seconds) < 0.1, `it landed at ${landed}`);
}

journey("images, text, audio, video and PDF are shown", [], async ({ server, open }) => {
  const page = await open(server.url);
  const text = "\n<b>not bold</b>\n\tnaïve";
  await server.put({
    "1.jpg": await photo(page, 1),
    "2.conf": text,
    "3.wav": audio(200),
    "4.webm": await video(page),
    "5.pdf": await pdf(page),
    "6.bin": Buffer.from([0, 1, 2]),
    "7.mp4": "\0no film",
  });
  await page.reload();
  const ranges = [];
  page.on("response", (reply) => reply.status() === 206 && ranges.push(reply.headers()["content-range"]));
  const viewer = page.getByRole("dialog");

  await press(page, "1.jpg", "link");
  await until(() => viewer.locator("img").evaluate((image) => image.naturalWidth === 640));
  await audit(page);
  await page.keyboard.press("ArrowRight");
  assert.equal(await viewer.locator("pre").textContent(), text);
  await audit(page);
  await press(page, "Next");
  await seek(viewer.locator("audio"), 190);
  assert.ok(ranges.some((range) => parseInt(range.slice("bytes ".length)) > 15e6), String(ranges));
  await press(page, "Next");
  await seek(viewer.locator("video"), 0.4);
  await press(page, "Next");
  await until(() => page.frames().some((frame) => frame.url().startsWith("chrome-extension:")));
  // The mouse works a PDF, and the keys stay with the viewer.
  const hasScrolled = (frame) => frame.parentFrame() && frame.evaluate(() => scrollY > 0).catch(() => false);
  await viewer.locator("iframe").hover();
  await until(async () => {
    await page.mouse.wheel(0, 20);
    return (await Promise.all(page.frames().map(hasScrolled))).includes(true);
  });
  await audit(page);
  await viewer.locator("iframe").click();
  // The PDF is another process, from which the keys come back a moment after the click.
  await until(async () => {
    if (await viewer.isVisible()) await page.keyboard.press("Escape");
    return page.evaluate(() => document.activeElement.textContent === "5.pdf");
  });
  await page.keyboard.press("Enter");
  const [tab] = await Promise.all([page.context().waitForEvent("page"), press(viewer, "Open in a new tab", "link")]);
  await until(() => tab.frames().some((frame) => frame.url().startsWith("chrome-extension:")));
  await tab.close();
  await press(page, "Next");
  await sees(viewer, "Download the file to open it");
  await press(page, "Next");
  await sees(viewer, "cannot show the file");
  await page.keyboard.press("Escape");
  await until(() => page.evaluate(() => document.activeElement.textContent === "7.mp4"));
});

journey("a damaged or enormous image gets an icon", [], async ({ server, open }) => {
  const page = await open(server.url);
  const [jpeg, png, webp] = await Promise.all(["jpeg", "png", "webp"].map((type) => photo(page, 1, `image/${type}`)));
  const enormous = Buffer.from(jpeg);
  enormous.writeUInt32BE(0x7530_7530, enormous.indexOf(Buffer.from([0xff, 0xc0])) + 5);
  await server.put({ "a.jpg": jpeg, "b.png": png, "c.webp": webp, "damaged.png": png.subarray(0, 99), "enormous.jpg": enormous });
  await page.reload();
  const shown = () => page.locator(".picture").evaluateAll((all) => all.map(({ lastChild }) => lastChild.naturalWidth ?? lastChild.tagName));
  await until(async () => String(await shown()) === "480,480,480,svg,svg");
});

journey("nothing uploaded runs on the origin", [], async ({ server, open }) => {
  const script = `<script>localStorage.setItem("ran", "yes")</script>`;
  await server.put({ "a.html": `${script}<p>a page`, "b.svg": `<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9">${script}</svg>` });
  const page = await open(server.url);
  await press(page, "a.html", "link");
  await sees(page.locator("pre"), "<script>");
  await press(page, "Next");
  await until(() => page.locator(".stage img").evaluate((image) => image.naturalWidth === 9));
  for (const name of ["a.html", "b.svg", ""]) await page.goto(server.href(name));
  assert.equal(await page.evaluate(() => localStorage.getItem("ran")), null);
});
