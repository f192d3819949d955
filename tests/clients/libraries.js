// npm's webdav and tus-js-client at their defaults, in the folder at the URL given.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { Readable } from "node:stream";
import { test } from "node:test";
import { Upload } from "tus-js-client";
import { createClient } from "webdav";

const [folderUrl, username, password] = process.argv.slice(2);
const client = createClient(folderUrl, { username, password });
const LARGE = randomBytes(3_000_000);

/** @param {string} path */
const names = async (path) => (await client.getDirectoryContents(path)).map((entry) => entry.basename);

/**
 * @param {string} path
 * @param {Buffer} content
 */
const holds = async (path, content) => assert.ok(content.equals(await client.getFileContents(path)), path);

/**
 * @param {Buffer | Readable} content
 * @param {import("tus-js-client").UploadOptions} options
 * @returns {Promise<unknown>}
 */
function upload(content, options) {
  const endpoint = new URL("/-/uploads", folderUrl).href;
  const headers = client.getHeaders();
  return new Promise((onSuccess, onError) => {
    new Upload(content, { endpoint, headers, onSuccess, onError, ...options }).start();
  });
}

/** @param {string} filename */
const into = (filename) => ({ path: `${new URL(folderUrl).pathname}/tus/`, filename });

test("webdav writes, copies, moves and reads", async () => {
  const name = "résumé #1 100%.pdf";
  await client.createDirectory("/webdav/tree/below", { recursive: true });
  await client.putFileContents(`/webdav/tree/below/${name}`, LARGE);
  assert.equal(await client.putFileContents(`/webdav/tree/below/${name}`, "other", { overwrite: false }), false);
  await client.putFileContents("/webdav/tree/streamed", Readable.from([LARGE]));
  await client.copyFile("/webdav/tree", "/webdav/copy");
  await client.moveFile("/webdav/copy", "/webdav/moved");
  await client.deleteFile("/webdav/tree");
  assert.deepEqual(await names("/webdav"), ["moved"]);
  assert.deepEqual(await names("/webdav/moved/below"), [name]);
  await holds(`/webdav/moved/below/${name}`, LARGE);
  assert.equal((await client.stat(`/webdav/moved/below/${name}`)).mime, "application/pdf");
  await assert.rejects(client.partialUpdateFileContents("/webdav/moved/streamed", 1, 1, "x"), /Not supported/);
  await holds("/webdav/moved/streamed", LARGE);
});

test("webdav's upload link takes a PUT", async () => {
  const link = createClient(folderUrl).getFileUploadLink("/webdav/linked");
  const headers = client.getHeaders();
  assert.equal((await fetch(link, { method: "PUT", headers, body: LARGE })).status, 201);
  await holds("/webdav/linked", LARGE);
});

test("webdav takes, refreshes and ends a lock", async () => {
  const lock = await client.lock("/webdav/locked");
  assert.equal((await client.lock("/webdav/locked", { refreshToken: lock.token })).token, lock.token);
  await assert.rejects(client.putFileContents("/webdav/locked", "theirs"), { status: 423 });
  await client.unlock("/webdav/locked", lock.token);
  await client.putFileContents("/webdav/locked", "theirs");
});

test("tus-js-client uploads in each of its ways", async () => {
  await client.createDirectory("/tus");
  const chunkSize = 700_000;
  const ways = {
    plain: {},
    early: { chunkSize, uploadDataDuringCreation: true },
    overriding: { chunkSize, overridePatchMethod: true },
    deferred: { chunkSize, uploadLengthDeferred: true },
  };
  for (const [name, options] of Object.entries(ways)) {
    const content = name === "deferred" ? Readable.from([LARGE], { objectMode: false }) : LARGE;
    await upload(content, { metadata: into(name), ...options });
    await holds(`/tus/${name}`, LARGE);
  }
});

test("tus-js-client uploads in parallel", async () => {
  const content = randomBytes(300_000);
  await upload(content, { metadata: into("plain"), parallelUploads: 3 });
  await holds("/tus/plain", content);
});
