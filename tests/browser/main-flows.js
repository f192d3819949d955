// The main flows in any browser, against a running server: `node tests/browser/main-flows.js BROWSER EMPTY_FOLDER_URL ADMIN_PASSWORD`.

import assert from "node:assert/strict";
import { createHash, randomBytes } from "node:crypto";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

import { By, Key } from "selenium-webdriver";

import { withBrowser } from "./drivers.js";

const [browser, url, password] = process.argv.slice(2);
const PATIENCE_MS = 60_000;
const scratch = fs.mkdtempSync(path.join(os.tmpdir(), "cassdav-flows-"));

/** A person at one browser. */
class Person {
  constructor(driver) {
    this.driver = driver;
  }

  run(script, ...values) {
    return this.driver.executeScript(script, ...values);
  }

  /** Tries `step` until it passes, as the page may be about to change. */
  async eventually(step) {
    for (const deadline = Date.now() + PATIENCE_MS; ; await sleep(100)) {
      try {
        return await step();
      } catch (error) {
        if (Date.now() < deadline) continue;
        console.error(`The page says:\n${await this.run(() => document.body.innerText)}`);
        throw error;
      }
    }
  }

  /** The visible control of this name, in the topmost dialog or menu. */
  async control(name) {
    const found = await this.run((name) => {
      const within = [...document.querySelectorAll("dialog[open], .menu")].at(-1) ?? document;
      const controls = [...within.querySelectorAll("a, button, input")].filter((it) => it.getClientRects().length);
      return controls.find((it) => (it.ariaLabel ?? (it.labels?.[0] ?? it).textContent).trim() === name);
    }, name);
    assert.ok(found, `there is no control named ${name}`);
    return found;
  }

  press(name) {
    return this.eventually(async () => {
      // The driver does not wait for a page that a key has led to, whose buttons show before its scripts have run.
      assert.equal(await this.run(() => document.readyState), "complete");
      const control = await this.control(name);
      await this.run((it) => it.scrollIntoView({ block: "nearest" }), control);
      await this.driver.actions().move({ origin: control, duration: 0 }).perform();
      assert.ok(await this.run((it) => !it.disabled && !it.closest("[aria-disabled]"), control), `${name} takes no click`);
      await control.click();
    });
  }

  async act(name, action) {
    await this.press(`Actions for ${name}`);
    await this.press(action);
  }

  async type(selector, ...keys) {
    const field = await this.eventually(() => this.driver.findElement(By.css(selector)));
    const [text, ...after] = keys;
    // On a busy machine, WebKit's driver now and then drops a key.
    await this.eventually(async () => {
      await field.clear();
      await field.sendKeys(text);
      assert.equal(await field.getProperty("value"), text);
    });
    if (after.length) await field.sendKeys(...after);
  }

  sees(text) {
    return this.eventually(async () => assert.ok((await this.run(() => document.body.innerText)).includes(text), `no ${text}`));
  }

  finds(probe, expected) {
    return this.eventually(async () => assert.deepEqual(await this.run(probe), expected));
  }

  lists(names) {
    return this.finds(() => [...document.querySelectorAll("tbody .open > bdi")].map((it) => it.textContent), names);
  }

  /** WebDriver cannot drag from the desktop, so the files come through a chooser of the test's own. */
  async drop(files) {
    const folder = fs.mkdtempSync(`${scratch}/`);
    for (const [name, content] of Object.entries(files)) fs.writeFileSync(`${folder}/${name}`, content);
    const chooser = await this.run(() => document.body.appendChild(Object.assign(document.createElement("input"), { type: "file", multiple: true })));
    await chooser.sendKeys(Object.keys(files).map((name) => `${folder}/${name}`).join("\n"));
    await this.run((chooser) => {
      const dataTransfer = new DataTransfer();
      for (const file of chooser.files) dataTransfer.items.add(file);
      chooser.remove();
      document.querySelector("h1").dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
    }, chooser);
  }

  stat(names) {
    return this.run((href) => fetch(href).then((reply) => reply.json()), `${url}${names}?stat`);
  }

  async picture(width) {
    const drawn = await this.run((width) => {
      const canvas = Object.assign(document.createElement("canvas"), { width, height: 480 });
      canvas.getContext("2d").fillRect(20, 20, 200, 200);
      return canvas.toDataURL("image/png");
    }, width);
    return Buffer.from(drawn.split(",")[1], "base64");
  }
}

const sha256 = (content) => createHash("sha256").update(content).digest("hex");

async function flows(ada) {
  const { driver } = ada;
  const step = (name) => console.log(`${browser}: ${name}`);

  step("signing in");
  await driver.get(new URL(`/-/sign-in?next=${new URL(url).pathname}`, url).href);
  await ada.type("[name=name]", "admin");
  await ada.type("[name=password]", password, Key.ENTER);
  await ada.sees("This folder is empty");

  step("making folders");
  for (const name of ["Trip", "Archive"]) {
    await ada.press("New folder");
    await ada.type("dialog input[type=text]", name, Key.ENTER);
    await ada.eventually(() => ada.control(`Actions for ${name}`));
  }
  await ada.press("Trip");
  await ada.lists([]);

  step("uploading, whole and in parts");
  const film = randomBytes(20 << 20);
  const pictures = { "IMG_2.png": await ada.picture(640), "IMG_10.png": await ada.picture(960) };
  await ada.drop({ ...pictures, "café.txt": "first", "film.bin": film, "notes.md": "# Plan\n\n<script>alert(1)</script>\n" });
  await ada.sees("Uploaded 5 items");
  await ada.lists(["café.txt", "film.bin", "IMG_2.png", "IMG_10.png", "notes.md"]);
  assert.equal((await ada.stat("Trip/film.bin")).sha256, sha256(film));
  await ada.drop({ "café.txt": "second" });
  await ada.press("Replace");
  await ada.eventually(async () => assert.equal((await ada.stat("Trip/café.txt")).sha256, sha256("second")));
  await ada.press("Close the uploads");
  await ada.press("Grid");
  await ada.finds(() => [...document.querySelectorAll(".picture img")].map((it) => it.naturalWidth > 0), [true, true]);

  step("viewing");
  const shownWidth = () => document.querySelector("dialog img")?.naturalWidth;
  await ada.press("IMG_2.png");
  await ada.finds(shownWidth, 640);
  await driver.actions().sendKeys(Key.ARROW_RIGHT).perform();
  await ada.finds(shownWidth, 960);
  await ada.press("Next");
  await ada.finds(() => [...document.querySelectorAll("dialog :is(h1, h2, h3)")].some((it) => it.textContent === "Plan"), true);
  await driver.navigate().back();
  await ada.finds(() => [document.querySelector("dialog") === null, document.querySelector("h1").textContent], [true, "Trip"]);

  step("editing");
  await ada.press("café.txt");
  await ada.press("Edit");
  await ada.type("textarea", "third");
  await ada.press("Save");
  await ada.eventually(async () => assert.equal((await ada.stat("Trip/café.txt")).sha256, sha256("third")));
  await driver.get(`${url}Trip/`);

  step("renaming, moving, deleting and undoing");
  await ada.act("notes.md", "Rename");
  await ada.type("dialog input[type=text]", "plan.md", Key.ENTER);
  await ada.lists(["café.txt", "film.bin", "IMG_2.png", "IMG_10.png", "plan.md"]);
  await ada.act("film.bin", "Move");
  await ada.press("Up");
  await ada.press("Archive");
  await ada.press("Move here");
  await ada.lists(["café.txt", "IMG_2.png", "IMG_10.png", "plan.md"]);
  assert.equal((await ada.stat("Archive/film.bin")).size, film.length);
  await driver.navigate().refresh();
  await ada.press("Select all");
  await ada.press("Delete");
  await ada.lists([]);
  await ada.press("Undo");
  await ada.lists(["café.txt", "IMG_2.png", "IMG_10.png", "plan.md"]);

  step("restoring from the trash");
  await ada.act("plan.md", "Delete");
  await ada.lists(["café.txt", "IMG_2.png", "IMG_10.png"]);
  await ada.press("Trash");
  await ada.press("Restore plan.md");
  // What the upload and the edit replaced.
  await ada.lists(["café.txt", "café.txt"]);
  assert.equal((await ada.stat("Trip/plan.md")).name, "plan.md");

  step("searching");
  await driver.get(url);
  await ada.type("[name=find]", "cafe ", Key.ENTER);
  await ada.lists(["café.txt"]);

  step("sharing, and signing out");
  await driver.get(`${url}Trip/`);
  await ada.press("Share");
  await ada.press("Create link");
  const link = await ada.eventually(async () => (await ada.control("The link's address")).getAttribute("value"));
  await ada.press("Close");
  await ada.press("Sign out");
  await ada.eventually(() => ada.control("Sign in"));
  await driver.get(link);
  await ada.lists(["café.txt", "IMG_2.png", "IMG_10.png", "plan.md"]);
}

try {
  await withBrowser(browser, (driver) => flows(new Person(driver)));
} finally {
  fs.rmSync(scratch, { recursive: true });
}
