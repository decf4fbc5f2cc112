// BullMQ's delays, priorities, retries, flows and schedulers, with the broker killed while workers are busy.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { FlowProducer, Queue, QueueEvents, Worker } from "bullmq";
import { connection, crashBroker, finish, reconnecting, until } from "./steps.js";

const PLAIN = 300;
const queue = reconnecting(new Queue("jobs", { connection }));
const ranked = reconnecting(new Queue("ranked", { connection }));
const events = reconnecting(new QueueEvents("jobs", { connection }));
const flows = reconnecting(new FlowProducer({ connection }));
const runs = [];
const runsOf = (name) => runs.filter((run) => run.name === name);

async function work(job) {
  runs.push({ name: job.name, id: job.id, at: Date.now() });
  await sleep(2);
  if (job.name === "retried" && job.attemptsMade < 2) throw new Error("not yet");
  if (job.name !== "parent") return job.data.value;
  return Object.values(await job.getChildrenValues()).reduce((sum, value) => sum + value);
}

// A job whose reply was lost with the connection comes back as stalled.
const options = { connection, lockDuration: 1000, stalledInterval: 500, maxStalledCount: 5, runRetryDelay: 100 };

await queue.addBulk(Array.from({ length: PLAIN }, (_, value) => ({ name: "plain", data: { value } })));
for (const priority of [5, 1, 2_000_000, 3]) await ranked.add("ranked", { value: priority }, { priority });
const delayed = await queue.add("delayed", {}, { delay: 1500 });
const retried = await queue.add("retried", { value: "at last" }, { attempts: 3, backoff: 100, lifo: true });
const children = [1, 20, 300].map((value) => ({ name: "child", queueName: "jobs", data: { value } }));
const flow = await flows.add({ name: "parent", queueName: "jobs", children });
await queue.upsertJobScheduler("clock", { every: 200 }, { name: "tick" });

reconnecting(new Worker("jobs", work, { ...options, concurrency: 4 }));
await until(() => runsOf("plain").length > PLAIN / 5);
await crashBroker();
const ticksBefore = runsOf("tick").length;

const order = [];
reconnecting(new Worker("ranked", async (job) => order.push(job.data.value), options));
assert.equal(await flow.job.waitUntilFinished(events), 321);
assert.equal(await retried.waitUntilFinished(events), "at last");
await delayed.waitUntilFinished(events);
assert.ok(runsOf("delayed")[0].at >= delayed.timestamp + 1500);
await until(async () => (await queue.getCompleted()).filter((job) => job.name === "plain").length === PLAIN);
await until(() => runsOf("tick").length >= ticksBefore + 3 && order.length === 4);
assert.deepEqual(order, [1, 3, 5, 2_000_000]);
assert.equal(await queue.getFailedCount(), 0);
assert.equal((await queue.getWorkers()).length, 1);
finish();
