// Hooks that keep what a page shows fresh.
import { useEffect, useState } from "preact/hooks";
import { broker } from "./client";

export interface Polled<T> {
  /** The last that was loaded. It stays through an error, and until new `inputs` have loaded. */
  data?: T;
  error?: Error;
}

const REST_FACTOR = 10; // A costly question is asked less often, so that looking at a broker does not slow it.
const REST_MAX_MS = 10_000;

/** Loads now, after each change that this page makes, and every `everyMs` while the tab is in view. */
export function usePoll<T>(load: () => Promise<T>, inputs: unknown[], everyMs = 1000): Polled<T> {
  const [polled, setPolled] = useState<Polled<T>>({});
  useEffect(() => {
    let timer: number | undefined;
    let newest = 0;
    let lastTookMs = 0;
    async function poll(): Promise<void> {
      const turn = ++newest;
      const began = performance.now();
      clearTimeout(timer);
      const result = await load().then(
        (data): Polled<T> => ({ data, error: undefined }),
        (error: unknown): Polled<T> => ({ error: error as Error }),
      );
      if (turn !== newest) return;
      setPolled((before) => ({ ...before, ...result }));
      const tookMs = result.error ? 0 : performance.now() - began;
      const restMs = Math.min(REST_FACTOR * Math.min(tookMs, lastTookMs), REST_MAX_MS); // Once may be a hiccup.
      lastTookMs = tookMs;
      if (everyMs < Infinity) timer = setTimeout(pollIfSeen, Math.max(everyMs, restMs));
    }
    function pollIfSeen(): void {
      if (!document.hidden) void poll();
    }
    const listening = new AbortController();
    broker.addEventListener("change", pollIfSeen, listening);
    if (everyMs < Infinity) document.addEventListener("visibilitychange", pollIfSeen, listening);
    void poll();
    return () => {
      newest++;
      clearTimeout(timer);
      listening.abort();
    };
  }, [...inputs, everyMs]);
  return polled;
}

export interface Page<T> {
  items: T[];
  next: string | null;
  total?: number;
}

export interface Paged<T> extends Polled<Page<T>> {
  /** How many items the earlier pages held. */
  skipped: number;
  back?: () => void;
  forward?: () => void;
}

/** One page of a list at a time. New `inputs` lead back to the first. */
export function usePages<T>(
  load: (cursor?: string) => Promise<Page<T>>,
  inputs: unknown[],
  everyMs?: number,
): Paged<T> {
  const list = JSON.stringify(inputs);
  const [kept, keep] = useState({ list, trail: [] as { cursor: string; skipped: number }[] });
  useEffect(() => keep({ list, trail: [] }), [list]);
  const trail = kept.list === list ? kept.trail : [];
  const { cursor, skipped = 0 } = trail.at(-1) ?? {};
  const polled = usePoll(async () => ({ ...(await load(cursor)), skipped }), [list, cursor], everyMs);
  const page = polled.data;
  const step = page?.next ? { cursor: page.next, skipped: page.skipped + page.items.length } : undefined;
  return {
    ...polled,
    skipped: page?.skipped ?? 0,
    back: trail.length > 0 ? () => keep({ list, trail: trail.slice(0, -1) }) : undefined,
    forward: step && (() => step.cursor !== cursor && keep({ list, trail: [...trail, step] })),
  };
}

/** `value`, once typing has paused. */
export function useSettled<T>(value: T): T {
  const [settled, setSettled] = useState(value);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(value), 80);
    return () => clearTimeout(timer);
  }, [value]);
  return settled;
}
