// node pyroscope_app.js PACKAGE URL TOKEN
// Holds some memory under Pyroscope's heap profiler, and prints what its first upload held and how it was answered.
import { createRequire } from "node:module";
import { gunzipSync } from "node:zlib";
import { Profile } from "pprof-format";

const [client, serverAddress, authToken] = process.argv.slice(2);

/** @param {any} body */
async function bytesInUse(body) {
  const gzipped = await new Response(body instanceof FormData ? body.get("profile") : body).arrayBuffer();
  const { sample, sampleType, stringTable } = Profile.decode(gunzipSync(gzipped));
  const column = sampleType.findIndex(({ unit }) => stringTable.strings[Number(unit)] === "bytes");
  return sample.reduce((total, { value }) => total + Number(value[column]), 0);
}

const realFetch = fetch;
globalThis.fetch = async (/** @type {any} */ url, /** @type {any} */ options) => {
  globalThis.fetch = () => new Promise(() => {});
  const { status } = await realFetch(url, options);
  const body = options.body;
  console.log(JSON.stringify({ status, bytes: await bytesInUse(body), multipart: body instanceof FormData }));
  process.exit(0);
};

function fillCache() {
  const cache = [];
  for (let i = 0; i < 4000; i++) cache.push([...Array(1000).keys()]);
  return cache;
}

// 0.4.5 works only as CommonJS, and 0.6.4 on older Node.js only as a module.
const loaded = client === "pyroscope-0.4" ? createRequire(import.meta.url)(client) : await import(client);
loaded.default.init({ serverAddress, authToken, appName: "shop.api", tags: { region: "eu" }, flushIntervalMs: 300 });
loaded.default.startHeapProfiling();
const cache = fillCache();
setInterval(() => cache.length, 1000);
