// Runs every journey, in one browser: `node tests/browser/journeys.js`. With `PART PARTS`, it runs that part of them, from 0.

const FILES = [
  "new-user",
  "browsing",
  "folders",
  "uploading",
  "changing",
  "clicking",
  "seen",
  "outages",
  "naming",
  "linking",
  "previews",
  "viewing",
  "editing",
  "access",
  "space",
  "undoing",
  "accounts",
];
const [part = 0, parts = 1] = process.argv.slice(2).map(Number);

await Promise.all(FILES.filter((_, at) => at % parts === part).map((name) => import(`./${name}.js`)));
