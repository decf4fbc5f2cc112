// STOMP and MQTT over WebSocket, with the clients that pages use.
/* global StompJs, Stomp, mqtt */
import assert from "node:assert/strict";
import { given, inChromium } from "./browser.js";

const TEXTS = ["hello", "grüße 🦫", "x".repeat(300_000)];
const BYTES = [0, 255, 10, 0, 200];

// Each of these runs in the page.

async function withStompjs({ url, texts, bytes }) {
  const client = new StompJs.Client({ brokerURL: `${url}/ws`, reconnectDelay: 0, splitLargeFrames: true });
  await new Promise((resolve, reject) => {
    Object.assign(client, { onConnect: resolve, onWebSocketError: reject });
    client.activate();
  });
  const got = [];
  await new Promise((resolve) => {
    const take = (message) => {
      message.ack();
      if (got.push(got.length < texts.length ? message.body : [...message.binaryBody]) > texts.length) resolve();
    };
    const destination = `/queue/${crypto.randomUUID()}`;
    client.subscribe(destination, take, { ack: "client-individual" });
    for (const body of texts) client.publish({ destination, body });
    client.publish({ destination, binaryBody: new Uint8Array(bytes) });
  });
  const ending = [];
  await new Promise((resolve) => {
    client.onStompError = (frame) => ending.push(frame.command);
    client.onWebSocketClose = (event) => resolve(ending.push(event.code));
    client.webSocket.send("NONSENSE\n\n\0");
  });
  return { got, ending };
}

async function withOldStomp({ url, texts }) {
  const client = Object.assign(Stomp.client(`${url}/ws`), { debug: null });
  await new Promise((resolve, reject) => client.connect({}, resolve, reject));
  const got = [];
  await new Promise((resolve) => {
    client.subscribe("/topic/old", (message) => got.push(message.body) === texts.length && resolve());
    for (const text of texts) client.send("/topic/old", {}, text);
  });
  client.disconnect();
  return got;
}

async function withMqtt({ url, texts, bytes, protocolVersion }) {
  const client = await mqtt.connectAsync(`${url}/mqtt`, { protocolVersion, reconnectPeriod: 0 });
  const got = [];
  const all = new Promise((resolve) =>
    client.on("message", (_, body) => got.push(got.length < texts.length ? `${body}` : [...body]) > texts.length && resolve()),
  );
  await client.subscribeAsync("rooms/+", { qos: 1 });
  for (const text of texts) await client.publishAsync("rooms/a", text, { qos: 1 });
  await client.publishAsync("rooms/b", new Uint8Array(bytes), { qos: 2 });
  await all;
  await client.endAsync();
  return got;
}

function tryToOpen(url) {
  return new Promise((resolve) => {
    Object.assign(new WebSocket(url), { onopen: () => resolve("opened"), onerror: () => resolve("refused") });
  });
}

await inChromium(async (open) => {
  const libraries = ["@stomp/stompjs/bundles/stomp.umd.js", "stompjs/lib/stomp.js", "mqtt/dist/mqtt.min.js"];
  const page = await open(given.allowed, ...libraries);
  for (const url of given.brokers) {
    const input = { url, texts: TEXTS, bytes: BYTES };
    assert.deepEqual(await page.evaluate(withStompjs, input), { got: [...TEXTS, BYTES], ending: ["ERROR", 1000] });
    assert.deepEqual(await page.evaluate(withOldStomp, input), TEXTS);
    for (const protocolVersion of [4, 5]) {
      assert.deepEqual(await page.evaluate(withMqtt, { ...input, protocolVersion }), [...TEXTS, BYTES]);
    }
  }
  const stranger = await open(given.foreign);
  for (const path of ["ws", "mqtt"]) {
    assert.equal(await page.evaluate(tryToOpen, `${given.brokers[0]}/${path}`), "opened");
    assert.equal(await stranger.evaluate(tryToOpen, `${given.brokers[0]}/${path}`), "refused");
  }
});
