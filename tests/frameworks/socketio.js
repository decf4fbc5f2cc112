// Two Socket.IO servers reach each other's clients through each Redis adapter, before and after the broker is killed.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { createAdapter, createShardedAdapter } from "@socket.io/redis-adapter";
import { createAdapter as createStreamsAdapter } from "@socket.io/redis-streams-adapter";
import { createClient } from "redis";
import { Server } from "socket.io";
import { io } from "socket.io-client";
import { connection, crashBroker, finish, reconnecting, until } from "./steps.js";

const redis = () => reconnecting(createClient({ socket: connection })).connect();
const adapters = {
  classic: async () => createAdapter(await redis(), await redis()),
  sharded: async () => createShardedAdapter(await redis(), await redis()),
  streams: async () => createStreamsAdapter(await redis()),
};

async function startNode(makeAdapter) {
  const http = createServer().listen(0, "127.0.0.1");
  await once(http, "listening");
  const server = new Server(http, { adapter: await makeAdapter() });
  server.on("connection", (socket) => socket.join("room"));
  const client = io(`http://127.0.0.1:${http.address().port}`, { transports: ["websocket"] });
  const heard = [];
  client.on("news", (number) => heard.push(number));
  await once(client, "connect");
  return { server, heard };
}

async function exchange([near, far], numbers) {
  await until(async () => (await near.server.fetchSockets().catch(() => [])).length === 2);
  for (const number of numbers) near.server.to("room").emit("news", number);
  await until(() => far.heard.at(-1) === numbers.at(-1));
}

const pairs = await Promise.all(Object.values(adapters).map((make) => Promise.all([startNode(make), startNode(make)])));
await Promise.all(pairs.map((pair) => exchange(pair, [1, 2, 3])));
await crashBroker();
const observer = await redis();
await until(async () => (await observer.pubSubShardChannels()).length > 0 && (await observer.pubSubNumPat()) > 0);
await Promise.all(pairs.map((pair) => exchange(pair, [4, 5, 6])));
for (const [, far] of pairs) assert.deepEqual(far.heard, [1, 2, 3, 4, 5, 6]);
finish();
