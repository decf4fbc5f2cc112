// Browsing and tracing, then following a dead letter and sending it back.
import assert from "node:assert/strict";
import { atDashboard, becomes, button, call, goTo, link, region, rows } from "./dashboard.js";

await atDashboard("topic?topic=jobs&tab=messages", async (page) => {
  const offsets = async () => (await rows(page, "Offset")).map(Number);
  const trace = async () => (await region(page, "Trace").getByRole("listitem").allTextContents()).join("\n");
  const body = () => region(page, "Body").locator("pre").textContent();
  async function traceOf(offset) {
    await page.getByRole("textbox", { name: "Trace" }).fill(String(offset));
    await page.keyboard.press("Enter");
  }

  await becomes(async () => (await offsets())[0], 39);
  await call("POST", "/v1/topics/jobs/messages", new Uint8Array([0xff, 0, 0x41]));
  await link(page, "40").click();
  await becomes(body, /^0000 {2}ff00 41 +\.\.A$/);
  await becomes(trace, /^defaultwaitingabout \d+ ahead of it/);
  await button(page, "Next").click();
  await becomes(offsets, [15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4]);
  await page.getByLabel("Oldest first").check();
  await page.getByLabel("From offset").fill("38");
  await becomes(offsets, [38, 39, 40]);

  await traceOf(4);
  await becomes(trace, /^defaultpendingwith worker-1 \(AMQP, 127\.0\.0\.1:\d+\) · for .* · delivered once$/);
  assert.equal(
    await body(),
    '{\n  "n": 4,\n  "id": 12345678901234567890,\n  "tags": [],\n  "note": "a, \\"b\\": {c}"\n}',
  );
  assert.equal(await region(page, "Headers").textContent(), "Headersspan1152921504606846977");
  await traceOf(0);
  await becomes(trace, /^defaultacknowledged/);
  assert.equal((await call("GET", "/v1/topics/jobs")).backlog, 37, "browsing consumes nothing");

  await traceOf(2);
  await becomes(trace, /^defaultdead-lettereda consumer rejected it/);
  await link(page, "sent to failed").click();
  await page.getByRole("heading", { name: "failed", exact: true }).waitFor();
  await becomes(body, /"n": 2,/);

  await goTo(page, "");
  await link(page, "Inspect and redrive").click();
  const letters = () => rows(region(page, "Letters in failed"), "Offset", "From", "Why");
  await becomes(letters, [
    "0 | jobs | rejected",
    "1 | jobs | rejected",
    "2 | jobs | rejected",
    "3 | unknown | unknown",
  ]);
  await button(page, "Redrive message 1").click();
  await page.getByText("Sent 1 message back.").waitFor();
  await becomes(letters, ["0 | jobs | rejected", "2 | jobs | rejected", "3 | unknown | unknown"]);
  await button(page, "Redrive all").click();
  await button(page.getByRole("dialog"), "Redrive").click();
  await page.getByText("Sent 2 messages back. 1 stayed").waitFor();
  await becomes(letters, ["3 | unknown | unknown"]);
  const { items } = await call("GET", "/v1/topics/jobs/messages?from=41");
  assert.deepEqual(
    items.map((message) => JSON.parse(message.body).n),
    [2, 1, 3],
  );
});
