// A person at the dashboard while an agent works. TestSlowDashboard runs it.
import assert from "node:assert/strict";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { agent, click, confirm, finish, given, page, region, see, step, tab } from "./browser.mjs";

const markup = `<img src=x onerror="document.title='run'"><b>bold</b>`;
const onHost = (name) => join(given.project, name);
const item = (name) => page.getByRole("treeitem", { name });

await step("locked without a link", async () => {
  await page.goto(new URL(given.callerLink).origin);
  await see("Open the dashboard from a terminal");
});

await step("empty project", async () => {
  await page.goto(given.callerLink);
  await see("No sandboxes yet");
  assert.doesNotMatch(page.url(), /link=/);
  await page.reload();
  await see("No sandboxes yet");
});

await step("a run outside any sandbox", async () => {
  await agent("run", { code: "echo once" });
  await see("echo once", region("Commands"));
});

await step("commands and jobs as they happen", async () => {
  await agent("exec", { command: "echo first" });
  await see("echo first", region("Commands"));
  await see("No jobs");
  const slow = agent("exec", { command: "until [ -e /tmp/go ]; do sleep 0.05; done; exit 3" });
  await see("until [ -e", region("Commands"));
  await agent("exec", { command: "touch /tmp/go" });
  await slow;
  await see("exit 3", region("Commands").locator(".pill"));

  await agent("bg", { name: "talker", command: "cat" });
  await agent("send", { name: "talker", input: "10%\r\u001b[32m100%\u001b[0m ready\n" });
  await see(/^100% ready\n$/, region("Job output"));
  await see(/^\d+%$/, region("CPU"));
  await see(/^[\d.]+ [KM]iB$/, region("Memory"));
});

await step("guest text stays text", async () => {
  await agent("exec", { command: `: '${markup}' \u202eexe.txt` });
  await agent("send", { name: "talker", input: `${markup}\n` });
  await see(markup, region("Job output"));
  await see(markup, region("Commands"));
  await see("\\u202eexe.txt", region("Commands"));
  assert.equal(await page.locator("main img, main b").count(), 0);
  await click("Stop");
  await see("Stopped talker.");
});

await step("this tab cannot approve", async () => {
  await agent("exec", { command: "getent hosts asked.test; getent hosts other.test" });
  await agent("expose", { port: 8123 });
  await tab("Network");
  await see(/^localhost:\d+$/, region("Forwards"));
  await click("Allow asked.test");
  await see("This tab cannot approve");
});

await step("the terminal's link can", async () => {
  await page.keyboard.press("Escape");
  assert.deepEqual((await agent("network_info")).policy.approved, []);
  await page.goto(given.approverLink);
  await see("You can approve");
  await click("Allow asked.test");
  await confirm("Always");
  await see("asked.test", region("Approved for this project"));
  await see("now allowed", region("Refused hosts"));
  assert.deepEqual((await agent("network_info")).policy.approved, ["asked.test"]);
});

await step("allow once, revoke and close a forward", async () => {
  await click("Allow other.test");
  await confirm("Once");
  await see("Allowed other.test.");
  assert.equal((await agent("request_egress", { host: "other.test", reason: "a test" })).allowed, true);
  await click("Revoke asked.test");
  await see("No approvals");
  await region("Forwards").getByRole("button").click();
  await see("No forwards");
});

await step("the pending diff", async () => {
  await tab("Changes");
  await see("No files from this machine");
  writeFileSync(onHost("app.py"), "import sys\n\nprint('old')\n");
  writeFileSync(onHost("notes.txt"), "first\n");
  await agent("upload", { local_path: "." });
  await click("Refresh");
  await see("No changes");
  await agent("batch_write", { files: { "app.py": `import sys\n\nprint('${markup}')\n`, "notes.txt": "seen\n", "café menu": "diff --git a/x b/x", ".mcp.json": "{}\n" } });
  await click("Refresh");
  await see("4 files");
  await see(markup, region("Pending changes"));
  await see("café menu");
  assert.equal(await page.locator("main img, main b").count(), 0);
});

await step("apply asks for what needs approval", async () => {
  await agent("batch_write", { files: { "notes.txt": "not seen\n", "later": "not seen\n" } });
  await agent("diff");
  await click("Apply");
  await see(".mcp.json", page.getByRole("dialog"));
});

await step("and carries only what was shown", async () => {
  await confirm("Once");
  await see("Applied 3 changes");
  await see("changed again", region("Left alone"));
  assert.match(readFileSync(onHost("app.py"), "utf8"), /bold/);
  assert.equal(readFileSync(onHost("notes.txt"), "utf8"), "first\n");
  assert.deepEqual([existsSync(onHost(".mcp.json")), existsSync(onHost("later"))], [true, false]);
});

await step("a long file unfolds in parts", async () => {
  await agent("exec", { command: "seq -f 'line %g' 2000 > long" });
  await click("Refresh");
  await page.getByText("long", { exact: true }).click();
  await click("Show more (501 lines left)");
  await see("+line 2000");
});

await step("take a snapshot", async () => {
  await tab("Snapshots");
  await see("No snapshots");
  await click("Take a snapshot");
  await page.keyboard.type("before\n");
  await see("Of default, with its workspace");
});

await step("restore and delete it", async () => {
  await agent("exec", { command: "touch /etc/since" });
  await click("Restore before");
  await confirm("Restore");
  await see("Restored before.");
  assert.equal((await agent("exec", { command: "test -e /etc/since" })).exit_code, 1);
  await click("Delete before");
  await confirm("Delete");
  await see("Deleted before.");
  assert.ok(!(await agent("list_snapshots")).snapshots.some(({ name }) => name === "before"));
});

await step("pause", async () => {
  await click("Pause");
  await see("paused", item("default"));
  assert.equal((await agent("list_all")).sandboxes[0].state, "paused");
});

await step("resume", async () => {
  await click("Resume");
  await see("Resumed default.");
  await agent("exec", { command: "true" });
});

await step("keyboard", async () => {
  await agent("exec", { sandbox: "second", command: "echo elsewhere" });
  await item("second").waitFor();
  await item("default").focus();
  await page.keyboard.press("ArrowDown");
  await page.getByRole("heading", { name: "second" }).waitFor();
  await page.getByRole("tab", { selected: true }).focus();
  await page.keyboard.press("Home");
  await see("echo elsewhere", region("Commands"));
  await page.getByRole("button", { name: "Destroy" }).press("Enter");
  await page.keyboard.press("Enter"); // on Cancel
  await page.getByRole("dialog").waitFor({ state: "detached" });
  await page.getByRole("button", { name: "Destroy" }).press("Enter");
  await page.getByRole("checkbox").press("Space");
});

await step("a button takes a click the moment its dialog is cancelled", async () => {
  const open = await page.evaluate(async () => {
    const press = (label) => [...document.querySelectorAll("button")].find((button) => button.textContent === label).click();
    press("Cancel");
    for (let turn = 0; turn < 100; turn++) await null; // promises settle, but no event is delivered
    press("Destroy");
    return document.querySelectorAll("dialog[open]").length;
  });
  assert.equal(open, 1);
  await page.getByRole("checkbox").check();
});

await step("destroy", async () => {
  await confirm("Destroy");
  await item("second").waitFor({ state: "detached" });
  assert.ok(!(await agent("list_all")).sandboxes.some((box) => box.name === "second"));
});

await step("children are under their parent", async () => {
  await agent("spawn", { name: "worker" });
  await item("worker").click();
  assert.equal(await item("worker").getAttribute("aria-level"), "2");
  await see("child of default");
  await item("default").click();
});

await step("a narrow window", async () => {
  await page.setViewportSize({ width: 390, height: 800 });
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 390);
});

await step("a server that does not answer", async () => {
  await page.setViewportSize({ width: 1280, height: 800 });
  await page.context().setOffline(true);
  await see("The server does not answer", page.getByRole("alert"));
});

await step("and comes back", async () => {
  await agent("exec", { command: "echo meanwhile" });
  await page.context().setOffline(false);
  await page.getByRole("alert").waitFor({ state: "detached" });
  await see("echo meanwhile", region("Commands"));
});

await step("the API token opens it too", async () => {
  await page.goto(given.api);
  await click("Use the API token instead");
  await page.getByLabel("Token", { exact: true }).fill(given.token);
  await page.keyboard.press("Enter");
  await see("Cannot approve");
});

await finish();
