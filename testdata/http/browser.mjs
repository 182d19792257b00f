// What the dashboard's tests share: a page in Chromium, and an agent that works in the same project.
import assert from "node:assert/strict";
import { join } from "node:path";
import { chromium } from "playwright-core";

export const given = JSON.parse(process.env.DASHBOARD_TEST);

const browser = await chromium.launch({
  executablePath: given.chromium,
  args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
});
export const page = await browser.newPage({ viewport: { width: 1280, height: 800 } });
page.setDefaultTimeout(60_000);

const faults = [];
page.on("pageerror", (error) => faults.push(error.stack));
page.on("console", (message) => /Content Security Policy|Trusted/i.test(message.text()) && faults.push(message.text()));
page.on("request", (request) => new URL(request.url()).origin === new URL(request.frame().url(), request.url()).origin || request.isNavigationRequest() || faults.push(`loaded ${request.url()}`));

/** Calls a tool through another server, as the agent would. */
export async function agent(tool, args = {}) {
  const response = await fetch(`${given.api}/v1/tools/${tool}`, { method: "POST", headers: { authorization: `Bearer ${given.token}` }, body: JSON.stringify(args) });
  const result = await response.json();
  assert.ok(response.ok, `${tool}: ${result.error}`);
  return result;
}

export const see = (text, within = page) => within.getByText(text).first().waitFor();
export const region = (name) => page.getByRole("region", { name });
export const click = (name, within = page) => within.getByRole("button", { name, exact: true }).click();
export const confirm = (name) => click(name, page.getByRole("dialog"));
export const tab = (name) => page.getByRole("tab", { name }).click();

/** Runs one step. With DASHBOARD_SHOTS set to a folder, it leaves a light and a dark picture of its end there. */
export async function step(name, work) {
  console.log(name);
  try {
    await work();
  } catch (failure) {
    console.log(await page.locator("body").innerText(), faults);
    throw failure;
  }
  assert.deepEqual(faults, []);
  for (const colorScheme of process.env.DASHBOARD_SHOTS ? ["dark", "light"] : []) {
    await page.emulateMedia({ colorScheme });
    await page.screenshot({ path: join(process.env.DASHBOARD_SHOTS, `${name.replaceAll(/\W+/g, "-")}.${colorScheme}.png`) });
  }
}

export const finish = () => browser.close();
