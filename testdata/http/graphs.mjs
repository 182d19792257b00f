// The dashboard draws a graph that another server runs. TestSlowGraphOnTheDashboard runs it.
import assert from "node:assert/strict";
import { agent, finish, given, page, region, see, step, tab } from "./browser.mjs";

const tile = (name) => region("Graph").getByRole("button", { name });

await step("a failure and what it skips", async () => {
  await agent("run_graph", { steps: [
    { id: "build", command: "echo built" },
    { id: "test", command: "echo '<b>broken</b>'; exit 2", depends_on: ["build"] },
    { id: "release", command: "true", depends_on: ["build", "test"] },
  ] });
  await page.goto(given.link);
  await tab("Graphs");
  await see("<b>broken</b>", region("Step test"));
  const [build, test, release] = await Promise.all([/^build/, "test exit 2", "release skipped"].map((name) => tile(name).boundingBox()));
  assert.ok(build.x + build.width < test.x && test.x + test.width < release.x);
  await tile(/^build/).click();
  await see("built", region("Step build"));
});

await step("the next graph takes its place", async () => {
  await agent("run_graph", { steps: [{ id: "again", command: "true" }] });
  await tile(/^again/).waitFor();
  await region("Graph").getByRole("combobox").selectOption({ index: 1 });
  await tile("release skipped").waitFor();
});

await finish();
