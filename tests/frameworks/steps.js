// What the scripts share with test_frameworks.py, which gives them a port and kills the broker when they ask.
import { once } from "node:events";
import process from "node:process";
import { setTimeout as sleep } from "node:timers/promises";

export const connection = { host: "127.0.0.1", port: Number(process.argv[2]) };

export async function crashBroker() {
  process.stdout.write("crash\n");
  await once(process.stdin, "data");
}

export async function until(condition) {
  const deadline = Date.now() + 30_000;
  while (!(await condition())) {
    if (Date.now() > deadline) throw new Error(`never held: ${condition}`);
    await sleep(10);
  }
}

// Clients report a lost connection as an event, and then reconnect.
export function reconnecting(emitter) {
  return emitter.on("error", (error) => process.stderr.write(`${error.message}\n`));
}

export function finish(line = "done") {
  process.stdout.write(`${line}\n`, () => process.exit(0));
}
