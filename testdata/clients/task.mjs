// Runs a whole task through an official TypeScript client, and fails at the first step that goes wrong.
//
//	node task.mjs v1|v2 PROGRAM PROJECT
//
// PROJECT holds sum.sh, which has a bug, and picture.png.
import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { pathToFileURL } from "node:url";

const [version, command, project] = process.argv.slice(2);
const identity = { name: "task", version: "1" };
const capabilities = { elicitation: { form: {} }, roots: {} };
// The server starts in /, so only the client's roots can tell it the project.
const launch = { command, cwd: "/", env: process.env };
const listRoots = () => ({ roots: [{ uri: pathToFileURL(project).href }] });

const questions = [];
let answer;
function elicit({ params }) {
  questions.push(params.message);
  return answer;
}

const connect = {
  async v1() {
    const { Client } = await import("@modelcontextprotocol/sdk/client/index.js");
    const { StdioClientTransport } = await import("@modelcontextprotocol/sdk/client/stdio.js");
    const { ElicitRequestSchema, ListRootsRequestSchema } = await import("@modelcontextprotocol/sdk/types.js");
    const client = new Client(identity, { capabilities });
    client.setRequestHandler(ElicitRequestSchema, elicit);
    client.setRequestHandler(ListRootsRequestSchema, listRoots);
    await client.connect(new StdioClientTransport(launch));
    return [client, (params, options) => client.callTool(params, undefined, options)];
  },
  async v2() {
    const { Client } = await import("@modelcontextprotocol/client");
    const { StdioClientTransport } = await import("@modelcontextprotocol/client/stdio");
    const client = new Client(identity, { capabilities, versionNegotiation: { mode: "auto" } });
    client.setRequestHandler("elicitation/create", elicit);
    client.setRequestHandler("roots/list", listRoots);
    await client.connect(new StdioClientTransport(launch));
    assert.equal(client.getNegotiatedProtocolVersion(), "2026-07-28");
    return [client, (params, options) => client.callTool(params, options)];
  },
};

const [client, callTool] = await connect[version]();
const faults = [];
client.onerror = (fault) => faults.push(fault.message);

async function call(name, args = {}, options = {}) {
  const result = await callTool({ name, arguments: args }, options);
  assert.ok(!result.isError, `${name}: ${JSON.stringify(result.content)}`);
  return result;
}
const exec = async (command, options) => (await call("exec", { command }, options)).structuredContent;
const until = (test) => `until ${test}; do sleep 0.05; done`;

async function fixTheBug() {
  assert.match(client.getInstructions(), /sync_start/);
  const { tools } = await client.listTools();
  assert.ok(tools.some((tool) => tool.name === "sync_start"));
  await call("sync_start", { local_dir: "." });
  assert.equal((await exec("sh sum.sh")).stdout, "-1\n");
  await call("edit_file", { path: "sum.sh", old: "2 - 3", new: "2 + 3" });
  assert.equal((await exec("sh sum.sh")).stdout, "5\n");
  assert.match((await call("diff")).content[0].text, /^\+echo \$\(\(2 \+ 3\)\)$/m);
  await call("apply");
  assert.match(await readFile(`${project}/sum.sh`, "utf8"), /2 \+ 3/);
}

async function followProgress() {
  const updates = [];
  const onprogress = (update) => updates.push(update.progress) === 2 && exec("touch /tmp/seen");
  assert.equal((await exec(until("[ -e /tmp/seen ]"), { onprogress })).exit_code, 0);
  assert.ok(updates[1] > updates[0], `progress must grow: ${updates}`);
}

async function cancel() {
  const stop = new AbortController();
  const cancelled = assert.rejects(exec("sh -c 'echo $$ >/tmp/pid; exec sleep 1000'", { signal: stop.signal }));
  await exec(until("[ -s /tmp/pid ]"));
  stop.abort();
  await cancelled;
  assert.equal((await exec(until('[ ! -e "/proc/$(cat /tmp/pid)" ]'))).exit_code, 0);
}

async function approve() {
  const request = async (host) => (await call("request_egress", { host, reason: "to read a page" })).structuredContent.allowed;
  answer = { action: "decline" };
  assert.equal(await request("declined.test"), false);
  answer = { action: "accept", content: { answer: "once" } };
  assert.equal(await request("approved.test"), true);
  assert.equal(questions.length, 2);
  assert.match(questions[1], /approved\.test/);
  assert.equal((await exec("curl -sS -m 30 https://approved.test")).stdout, "hello");
  assert.notEqual((await exec("curl -sS -m 30 https://declined.test")).exit_code, 0);
}

async function seeAPicture() {
  const picture = (await call("read_file", { path: "picture.png" })).content.find((part) => part.type === "image");
  assert.equal(picture.mimeType, "image/png");
  assert.deepEqual(Buffer.from(picture.data, "base64"), await readFile(`${project}/picture.png`));
}

try {
  for (const step of [fixTheBug, followProgress, cancel, approve, seeAPicture]) {
    await step();
    console.log("done:", step.name);
  }
  assert.deepEqual(faults, []);
} finally {
  await client.close();
}
