// examples/chat, with three visitors in two rooms.
import assert from "node:assert/strict";
import { given, inChromium } from "./browser.js";

await inChromium(async (open) => {
  async function join(name, room) {
    const page = await open(`${given.url}/#${room}`);
    await page.getByLabel("Name").fill(name);
    await page.getByText(`You are in ${room}`).waitFor();
    return page;
  }
  async function say(page, text) {
    await page.getByLabel("Message").fill(text);
    await page.getByRole("button", { name: "Send" }).click();
  }
  const line = (page, number) => page.getByRole("listitem").nth(number).textContent();

  const [ann, bo, cy] = [await join("Ann", "lobby"), await join("Bo", "lobby"), await join("Cy", "kitchen")];
  await say(ann, "<b>hé</b>");
  assert.equal(await line(bo, 0), "Ann <b>hé</b>");
  await say(bo, "/roll");
  assert.match(await line(ann, 2), /^backend Bo rolls a [1-6]$/);
  await say(cy, "anyone?");
  assert.equal(await line(cy, 0), "Cy anyone?");

  await ann.getByRole("link", { name: "kitchen" }).click();
  await ann.getByText("You are in kitchen").waitFor();
  await say(cy, "there you are");
  assert.equal(await line(ann, 0), "Cy there you are");
});
