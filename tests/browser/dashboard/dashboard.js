// What the dashboard's tests share. tests/test_dashboard.py sets up the broker at `given.url`.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { given, inChromium } from "../browser.js";

// Runs `test` with a page open at `place`. Anything that the page's security policy stops fails it.
export async function atDashboard(place, test) {
  await inChromium(async (open) => {
    const page = await open(`${given.url}/#/${place}`);
    await test(page);
    const complaints = (await page.consoleMessages()).map((message) => message.text());
    assert.deepEqual(
      complaints.filter((text) => /Content Security Policy|Trusted/.test(text)),
      [],
    );
  });
}

export async function call(method, path, body) {
  const response = await fetch(given.url + path, { method, body });
  const text = await response.text();
  assert.ok(response.ok, text);
  return text && JSON.parse(text);
}

// Reads until it gets `wanted`, which may be a regular expression.
export async function becomes(read, wanted) {
  const deadline = Date.now() + 30000;
  const isPattern = wanted instanceof RegExp;
  let got;
  do {
    got = await read();
    if (isPattern ? wanted.test(got) : isDeepStrictEqual(got, wanted)) return;
    await sleep(20);
  } while (Date.now() < deadline);
  (isPattern ? assert.match : assert.deepEqual)(got, wanted);
}

export const goTo = (page, place) => page.goto(`${given.url}/#/${place}`);
export const region = (page, name) => page.getByRole("region", { name, exact: true });
export const button = (within, name) => within.getByRole("button", { name, exact: true });
export const link = (within, name) => within.getByRole("link", { name, exact: true });
export const stat = (page, name) => page.getByRole("group", { name, exact: true }).locator("strong").textContent();

// The rows of the table in `within`, each as its cells under `titles`, joined by " | ".
export function rows(within, ...titles) {
  return within.locator("tbody tr").evaluateAll(
    (all, titles) =>
      all
        .filter((row) => row.isConnected)
        .map((row) => {
          const heads = [...row.closest("table").tHead.rows[0].cells].map((head) => head.textContent);
          return titles.map((title) => row.cells[heads.indexOf(title)]?.textContent.trim()).join(" | ");
        }),
    titles,
  );
}
