// Names and messages stay text on every page, and no page is wider than a phone.
import assert from "node:assert/strict";
import { given } from "../browser.js";
import { atDashboard, becomes, call, goTo, link, region } from "./dashboard.js";

const { text } = given;
const query = encodeURIComponent(text);

await atDashboard("topics", async (page) => {
  await page.setViewportSize({ width: 360, height: 740 });
  await page.emulateMedia({ colorScheme: "dark" });
  async function check(shown) {
    await shown.getByText(text).first().waitFor();
    assert.equal(await page.locator("main :is(img, script, u)").count(), 0);
    await becomes(() => page.evaluate(() => document.documentElement.scrollWidth), 360);
  }

  await check(page);
  await link(page, text).click();
  await check(region(page, "Consumers"));
  await check(region(page, "Bindings"));
  await link(page, "Messages").click();
  await link(page, "1").click();
  for (const part of ["Trace", "Body", "Properties", "Headers"]) await check(region(page, part));
  await goTo(page, "");
  await check(region(page, "Largest backlogs"));
  await goTo(page, `routing?key=${query}`);
  await check(page.locator(".label.lit"));
  await goTo(page, "dead-letters");
  await check(region(page, "Letters in weir.dead-letters"));
  await goTo(page, `topic?topic=no${query}`);
  await check(page.getByRole("alert"));

  // A browser would take this name for a step up the path, and so ask about something else.
  await goTo(page, "topic?topic=..");
  await page.getByText("cannot put the name '..' in a URL").waitFor();
  assert.equal((await call("GET", `/v1/topics/${query}`)).name, text);
});
