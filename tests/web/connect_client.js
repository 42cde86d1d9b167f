// A real Connect client, made from the schemas that protoc has compiled into a descriptor set:
//
//     node connect_client.js DESCRIPTOR_SET
//
// Each line of input is a call in JSON, and each line of output its response or error.
import { createFileRegistry, fromBinary, fromJson, toJson } from "@bufbuild/protobuf";
import { FileDescriptorSetSchema } from "@bufbuild/protobuf/wkt";
import { Code, ConnectError, createClient } from "@connectrpc/connect";
import { compressionGzip, createConnectTransport } from "@connectrpc/connect-node";
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";

/**
 * @typedef {object} Call
 * @property {string} url
 * @property {string} method such as "push.v1.PusherService/Push"
 * @property {import("@bufbuild/protobuf").JsonValue} request
 * @property {boolean} binary
 * @property {boolean} gzip
 * @property {Record<string, string>} headers
 */

const registry = createFileRegistry(fromBinary(FileDescriptorSetSchema, readFileSync(process.argv[2])));

/** @param {Call} call */
async function perform(call) {
  const [serviceName, methodName] = call.method.split("/");
  const service = registry.getService(serviceName);
  const method = service?.methods.find((each) => each.name === methodName);
  if (!service || !method) throw new Error(`the schemas have no ${call.method}`);
  const transport = createConnectTransport({
    baseUrl: call.url,
    httpVersion: "1.1",
    useBinaryFormat: call.binary,
    jsonOptions: { ignoreUnknownFields: false },
    sendCompression: call.gzip ? compressionGzip : undefined,
    compressMinBytes: 0,
  });
  const client = /** @type {Record<string, Function>} */ (createClient(service, transport));
  try {
    const response = await client[method.localName](fromJson(method.input, call.request), { headers: call.headers });
    return { response: toJson(method.output, response, { alwaysEmitImplicit: true }) };
  } catch (error) {
    if (!(error instanceof ConnectError)) throw error;
    return { code: Code[error.code], message: error.rawMessage };
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  console.log(JSON.stringify(await perform(JSON.parse(line))));
}
process.exit();
