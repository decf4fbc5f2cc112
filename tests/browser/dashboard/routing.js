// The graph, and the path of a key through it.
import assert from "node:assert/strict";
import { atDashboard, becomes, call, link } from "./dashboard.js";

function overlaps(elements) {
  const boxes = elements.map((element) => element.getBoundingClientRect());
  const meet = (a, b) => a !== b && a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  return boxes.filter((a) => boxes.some((b) => meet(a, b))).length;
}

await atDashboard("routing", async (page) => {
  const names = async (selector) => (await page.locator(`${selector} .name`).allTextContents()).sort().join(" ");
  const type = (key) => page.getByLabel("Routing key").fill(key);
  await becomes(() => names(".node"), "audit eu mail notify orders pdf strays unrouted us worker-1");
  assert.equal(await names(".lit"), "");
  assert.equal(await page.locator(".node, .label").evaluateAll(overlaps), 0);

  await type("order.eu.created");
  await becomes(() => names(".node.lit"), "audit eu orders worker-1");
  assert.equal(await names(".label.lit"), "order.# order.eu.*");
  assert.equal(await page.locator(".edge.lit").count(), 3);
  await page.getByText("Reaches 2 queues").waitFor();
  await type("order.us.shipped");
  await becomes(() => names(".node.lit"), "audit mail notify orders us");
  await type("refund");
  await becomes(() => names(".node.lit"), "orders strays unrouted");

  await link(page, "notify").click();
  await page.getByRole("textbox", { name: "Headers" }).fill("format: pdf");
  await becomes(() => names(".label.lit"), /format=pdf/);
  await page.getByRole("textbox", { name: "Headers" }).fill("format");
  await page.getByText("as NAME: VALUE").waitFor();
  await page.getByRole("textbox", { name: "Headers" }).fill("");

  // Of more bindings than are drawn, the one that matches is brought up.
  await page.getByRole("combobox").selectOption("amq.direct");
  await page.getByText("Reaches no queue").waitFor();
  for (let i = 0; i < 40; i++) {
    const binding = { destination: i < 39 ? "eu" : "us", routing_key: `key${i}` };
    await call("POST", "/v1/exchanges/amq.direct/bindings", JSON.stringify(binding));
  }
  await page.reload();
  await page.getByText("10 more bindings not drawn").waitFor();
  await type("key39");
  await becomes(() => names(".node.lit"), "amq.direct us");
});
