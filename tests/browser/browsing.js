import assert from "node:assert/strict";

import { audit, downloaded, folder, journey, lists, PHONE, press, sees, signIn, until, WITH_USERS } from "./stage.js";

const FILES = { "b.txt": "x".repeat(1500), "A.txt": "a", ".secret": "s", "zoo/Äpfel.md": "in the zoo" };

journey("sorting, hidden files, search and the way back", [], async ({ server, open }) => {
  await server.put(FILES);
  await server.call("PATCH", "A.txt", { body: `{"modified": "2020-09-13T12:26:40Z"}` });
  const page = await open(server.url, { timezoneId: "Asia/Tokyo" });
  await lists(page, ["zoo", "A.txt", "b.txt"]);
  await sees(page, "1.5 kB");
  await sees(page, /13 Sept? 2020, 21:26/);
  await audit(page);
  await press(page, "Size", "link");
  await lists(page, ["zoo", "b.txt", "A.txt"]);
  await press(page, "Show hidden files", "link");
  await lists(page, ["zoo", "b.txt", "A.txt", ".secret"]);
  await page.goBack();
  await lists(page, ["zoo", "b.txt", "A.txt"]);

  await page.keyboard.press("/");
  await page.keyboard.type("äPF\n");
  await lists(page, ["Äpfel.md"]);
  await audit(page);
  await press(page, "in Files / zoo", "link");
  await page.getByRole("heading", { name: "zoo" }).waitFor();
  await press(page.getByRole("navigation", { name: "Folders above" }), "Files", "link");
  await lists(page, ["zoo", "A.txt", "b.txt"]);

  await server.call("DELETE", "zoo");
  await press(page, "zoo", "link");
  await sees(page, "Nothing is here");
  await audit(page);
  await server.kill();
  await press(page, "Go to the top folder", "link");
  await sees(page, "The server cannot be reached");
});

journey("the keyboard alone makes, renames and deletes", [], async ({ server, open }) => {
  await server.put({ "a.txt": "a", "b.txt": "b" });
  const page = await open(server.url);
  const focused = () => page.evaluate(() => document.activeElement.ariaLabel ?? document.activeElement.textContent.trim());
  const reach = async (name) => {
    for (let stops = 0; (await focused()) !== name; stops++) {
      assert.ok(stops < 30, `Tab does not reach ${name}`);
      await page.keyboard.press("Tab");
    }
  };
  await reach("New folder");
  await page.keyboard.type("\nnew\n");
  await until(async () => (await focused()) === "new");
  await page.keyboard.press("ArrowDown");
  await page.keyboard.press("F2");
  await page.keyboard.type("c\n");
  await lists(page, ["new", "b.txt", "c.txt"]);

  await reach("Actions for c.txt");
  await page.keyboard.press("Enter");
  await audit(page);
  await page.keyboard.press("Escape");
  assert.equal(await focused(), "Actions for c.txt");
  for (const key of ["Enter", "ArrowUp", "Enter"]) await page.keyboard.press(key);
  await lists(page, ["new", "b.txt"]);
  await reach("Undo");
  await page.keyboard.press("Enter");
  await lists(page, ["new", "b.txt", "c.txt"]);
});

journey("pages suit a phone, in the dark", WITH_USERS, async ({ server, open }) => {
  const long = "a long name ".repeat(20) + ".txt";
  await server.put({ ...FILES, [`${long}/${long}`]: "text" });
  await server.call("DELETE", "b.txt");
  await server.share({ path: `/${long}`, password: "x", expires: "1d" });
  const page = await open(server.url, { ...PHONE, colorScheme: "dark" });
  await audit(page);
  await signIn(page, "root");
  assert.equal(await page.evaluate(() => getComputedStyle(document.body).backgroundColor), "rgb(20, 22, 27)");
  await page.getByLabel("Select A.txt").tap();
  await audit(page);
  const file = server.href(`${long}/${long}`);
  for (const url of ["?view=grid", "?deleted", "-/shares", `${file}?preview`, `${file}?versions`]) {
    await page.goto(new URL(url, server.url).href);
    await audit(page);
  }
});

journey("without script, over plain HTTP and below a base path", [...WITH_USERS, "--base-path", "/my files"], async ({ server, open }) => {
  await server.put(FILES);
  const byName = (url) => url.replace("127.0.0.1", "files.test");
  const page = await open(byName(server.href("zoo/")), { javaScriptEnabled: false });
  await signIn(page, "ada");
  await lists(page, ["Äpfel.md"]);
  assert.deepEqual(await page.locator("button:visible").allInnerTexts(), ["Sign out", "Upload", "New folder"]);
  await page.getByLabel("Name of the new folder").fill("a & b");
  await press(page, "New folder");
  await press(page, "a & b", "link");

  const upload = async (page, files) => {
    const local = folder(files);
    await page.getByLabel("Files to upload").setInputFiles(Object.keys(files).map((name) => `${local}/${name}`));
    await press(page, "Upload");
  };
  await upload(page, { 'one "1".txt': "one", "two.txt": "two" });
  await sees(page, "Uploaded 2 files");
  await upload(page, { "two.txt": "other", "three.txt": "three" });
  await sees(page, "1 file uploaded, and 1 left out because the name is taken: two.txt");
  await page.goto(byName(server.href("zoo/a & b/")));
  await lists(page, ['one "1".txt', "three.txt", "two.txt"]);
  await page.getByLabel("Replace files").check();
  await upload(page, { "two.txt": "second" });
  await sees(page, "Uploaded 1 file");
  assert.equal(String((await downloaded(page, () => press(page, "Download two.txt", "link"))).content), "second");

  await page.getByLabel("Select two.txt").check();
  await page.getByLabel("Select three.txt").check();
  const { content } = await downloaded(page, () => press(page, "Download"));
  assert.deepEqual(["two.txt", "three.txt", "one"].map((name) => content.includes(name)), [true, true, false]);

  await page.goto(byName(await server.share({ path: "/zoo", access: "upload" })));
  await upload(page, { "gift.txt": "gift" });
  await sees(page, "Uploaded 1 file");
  assert.equal(String(await server.read("zoo/gift.txt")), "gift");
});
