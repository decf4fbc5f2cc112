// The browser's prompt, dismissed and then answered slowly; and a login in the address.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { given, inChromium } from "../browser.js";
import { becomes, goTo, link, rows } from "./dashboard.js";

const login = { username: given.name, password: given.password };

await inChromium(async (open) => {
  const page = await open("about:blank");
  const browser = await page.context().newCDPSession(page);
  const send = (method, values) => browser.send(method, values).catch(() => {}); // The request may have gone.
  let answer = Promise.resolve({ response: "CancelAuth" });
  browser.on("Fetch.requestPaused", ({ requestId }) => send("Fetch.continueRequest", { requestId }));
  browser.on("Fetch.authRequired", async ({ requestId }) =>
    send("Fetch.continueWithAuth", { requestId, authChallengeResponse: await answer }),
  );
  await browser.send("Fetch.enable", { handleAuthRequests: true });
  await goTo(page, "topics");
  await page.getByText("This broker needs a login").waitFor();

  // A request that runs out of time takes its prompt with it. Here, time runs out at once.
  let type;
  answer = new Promise((resolve) => (type = resolve));
  await page.addInitScript(() => {
    const timeout = AbortSignal.timeout.bind(AbortSignal);
    AbortSignal.timeout = () => timeout(200);
  });
  await page.reload();
  await sleep(1000);
  assert.equal(await page.getByText("does not answer").count(), 0);
  type({ response: "ProvideCredentials", ...login });
  await becomes(() => rows(page, "Name"), ["own"]);

  await page.goto("about:blank");
  await page.goto(Object.assign(new URL(`${given.url}/#/topics`), login).href);
  await becomes(() => rows(page, "Name"), ["own"]);

  await link(page, "Routing").click();
  await page.getByText("No exchange that you may read").waitFor();
});
