// Live figures and charts; namespaces; and a broker that stops answering.
import assert from "node:assert/strict";
import { atDashboard, becomes, call, link, region, rows, stat } from "./dashboard.js";

// How many pixels of a chart's upper half are coloured, as only its lines are.
function inkIn(canvas) {
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height / 2);
  return data.filter((red, i) => i % 4 === 0 && data[i + 3] > 200 && data[i + 2] - red > 100).length;
}

await atDashboard("", async (page) => {
  await page.getByText("No topics yet").waitFor();
  assert.equal(await link(page, "Cluster").count(), 0);
  const charts = ["Messages a second", "Backlog over time"].map((title) => region(page, title).locator("canvas"));
  for (const chart of charts) assert.equal(await chart.evaluate(inkIn), 0);

  await call("POST", "/v1/topics/jobs/messages?format=lines", "job\n".repeat(1200));
  await call("POST", "/v1/topics/mail/messages", "hello");
  await call("POST", "/v1/topics/jobs/fetch?count=200&lease_ms=0");
  await becomes(() => stat(page, "Published"), /^[1-9][\d,.]*\/s$/);
  await becomes(() => stat(page, "Backlog"), "1,001");
  await becomes(() => rows(region(page, "Largest backlogs"), "Topic", "Backlog"), ["jobs | 1,000", "mail | 1"]);
  await becomes(() => stat(page, "Published"), "0/s");
  for (const chart of charts) await becomes(async () => (await chart.evaluate(inkIn)) > 10, true);

  await call("POST", "/v1/topics/elsewhere/messages?namespace=shop", "x");
  await page.reload();
  await page.getByLabel("Namespace").selectOption("shop");
  await becomes(() => stat(page, "Backlog"), "1");
  await link(page, "Topics").click();
  await becomes(() => rows(page, "Name"), ["elsewhere"]);

  await page.route("**/v1/**", (route) => route.abort());
  await page.getByText("What you see may be out of date").waitFor();
  await page.route("**/v1/**", (route) => route.fulfill({ status: 401, json: { error: "unauthorized", message: "" } }));
  await page.getByText("This broker needs a login").waitFor();
  await page.unrouteAll();
  await link(page, "elsewhere").waitFor();
});
