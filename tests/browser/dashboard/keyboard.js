// Publishing a test message and finding it again, with no mouse.
import assert from "node:assert/strict";
import { atDashboard, becomes, region } from "./dashboard.js";

await atDashboard("", async (page) => {
  const { keyboard } = page;
  const focused = () => page.evaluate(() => document.activeElement.ariaLabel ?? document.activeElement.textContent);
  async function press(...keys) {
    for (const key of keys) await keyboard.press(key);
  }
  async function fillIn(...texts) {
    for (const text of texts) {
      await keyboard.insertText(text);
      await press("Tab");
    }
  }

  await page.getByRole("heading", { name: "Overview" }).waitFor();
  await press("p");
  await page.getByRole("dialog").waitFor();
  await fillIn("greetings", "ann", "lang: sv; at: 12:30", "hej\ndå");
  await press("Tab", "Enter");
  await page.getByText("Published to greetings.").waitFor();
  await press("Escape");
  await page.getByRole("dialog").waitFor({ state: "detached" });

  await press("/");
  await becomes(focused, "Search topics");
  await keyboard.type("greet");
  await page.getByText("2 topics").waitFor();
  await press("ArrowDown", "ArrowDown");
  assert.equal(await focused(), "greetings");
  await press("Enter");
  await page.getByRole("link", { name: "Messages" }).waitFor();
  await press("Tab", "Tab", "Tab", "Tab", "Enter");
  await page.getByRole("cell", { name: "ann" }).waitFor();
  for (let i = 0; i < 8 && (await focused()) !== "0"; i++) await press("Tab");
  await press("Enter");
  await becomes(() => region(page, "Body").locator("pre").textContent(), "hej\ndå");

  await press("3");
  await page.getByRole("heading", { name: "Routing" }).waitFor();
  await press("p");
  await page.getByRole("dialog").waitFor();
  await press("Shift+Tab", "ArrowRight", "Tab");
  await fillIn("amq.direct");
  await keyboard.type("nowhere\n");
  await page.getByText("It reached nobody.").waitFor();
  await press("Control+a");
  await keyboard.type("old\n");
  await page.getByText("Published to amq.direct.").waitFor();
});
