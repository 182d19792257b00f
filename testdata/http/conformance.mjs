// Starts the official conformance suite. It imports fs.globSync, which came in
// Node 22, for a command that is not used here; an older Node gets that name.
import fs from "node:fs";
import { register } from "node:module";

const asModule = (source) => `data:text/javascript,${encodeURIComponent(source)}`;

if (!fs.globSync) {
  const widened = asModule(`export * from "node:fs"; export { default } from "node:fs"; export const globSync = undefined;`);
  register(asModule(`export const resolve = (name, context, next) => next(name === "fs" ? ${JSON.stringify(widened)} : name, context);`));
}
await import("@modelcontextprotocol/conformance/dist/index.js");
