// Topics, subscriptions and consumers, among many.
import assert from "node:assert/strict";
import { atDashboard, becomes, button, call, link, region, rows, stat } from "./dashboard.js";

await atDashboard("topics", async (page) => {
  const first = async () => (await rows(page, "Name"))[0];
  await page.getByText("1–50 of 100,002").waitFor();
  assert.equal((await rows(page, "Name")).length, 50);
  await button(page, "Next").click();
  await becomes(first, "t000048");
  await page.getByText("51–100 of 100,002").waitFor();
  await button(page, "Previous").click();
  await becomes(first, "events");

  await button(page, "Backlog").click();
  await becomes(first, "jobs");
  await page.getByLabel("Queues").check();
  await becomes(() => rows(page, "Name", "Backlog", "Consumers"), ["jobs | 5 | 1"]);
  await page.getByLabel("All").check();
  await page.getByLabel("Search topics").fill("T099999");
  await becomes(() => rows(page, "Name", "Kind"), ["t099999 | stream"]);

  await page.getByLabel("Search topics").fill("events");
  await link(page, "events").click();
  await becomes(
    () => rows(region(page, "Subscriptions"), "Name", "Type", "Backlog", "Pending"),
    ["indexers | group | 2 | 1", "mailers | group | 2 | 0"],
  );
  await becomes(() => rows(region(page, "Consumers"), "Name", "Subscription", "Pending"), ["ann | indexers | 1"]);
  await button(page, "Delete").click();
  await button(page.getByRole("dialog"), "Delete").click();
  await page.getByText("1–50 of 100,001").waitFor();

  await link(page, "jobs").click();
  await becomes(() => rows(region(page, "Consumers"), "Name", "Protocol", "Pending"), ["worker-1 | AMQP | 2"]);
  await button(page, "Purge").click();
  await button(page, "Cancel").click();
  assert.equal((await call("GET", "/v1/topics/jobs")).backlog, 5);
  await button(page, "Purge").click();
  await button(page.getByRole("dialog"), "Purge").click();
  await page.getByText("Purged 3 messages.").waitFor();
  await becomes(() => stat(page, "Backlog"), "2");

  await link(page, "Connections").click();
  await page.getByRole("cell", { name: "AMQP" }).waitFor();
});
