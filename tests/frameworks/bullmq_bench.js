// Adds jobs and works them off at once, and prints the seconds that this took.
import process from "node:process";
import { Queue, Worker } from "bullmq";
import { connection, finish } from "./steps.js";

const [count, size] = process.argv.slice(3).map(Number);
const queue = new Queue("bench", { connection, defaultJobOptions: { removeOnComplete: true } });
const worker = new Worker("bench", async () => {}, { connection, concurrency: 50 });
await Promise.all([queue.waitUntilReady(), worker.waitUntilReady()]);

const start = Date.now();
let completed = 0;
worker.on("completed", () => ++completed === count && finish((Date.now() - start) / 1000));
const job = { name: "job", data: { text: "x".repeat(size) } };
for (let added = 0; added < count; added += 100) await queue.addBulk(Array(Math.min(100, count - added)).fill(job));
