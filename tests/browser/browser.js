// What every browser test needs. tests/chromium.py runs them, and hands over `given`.
import assert from "node:assert/strict";
import { fileURLToPath } from "node:url";
import { chromium } from "playwright-core";

export const given = JSON.parse(process.env.GIVEN);

// Runs `test` with a function that opens a page, in which it can load files of node_modules.
// An uncaught error in a page fails the test, as does a request for anything that is not on this machine.
export async function inChromium(test) {
  const browser = await chromium.launch({ executablePath: process.env.CHROMIUM });
  const problems = [];
  try {
    const context = await browser.newContext({ ignoreHTTPSErrors: true });
    context.on("weberror", (problem) => problems.push(problem.error()));
    context.on("request", (request) => {
      if (!["", "127.0.0.1", "localhost"].includes(new URL(request.url()).hostname)) problems.push(request.url());
    });
    await test(async (url, ...libraries) => {
      const page = await context.newPage();
      await page.goto(url);
      for (const library of libraries) {
        await page.addScriptTag({ path: fileURLToPath(new URL(`node_modules/${library}`, import.meta.url)) });
      }
      return page;
    });
  } finally {
    await browser.close();
  }
  assert.deepEqual(problems, []);
}
