// The broker keeps counters, not rates. These are worked out here, from the readings taken since the page opened.
import { useMemo, useRef } from "preact/hooks";

export const HISTORY_MS = 5 * 60_000;

export interface Reading<T> {
  ms: number;
  value: T;
}

/** Each new `value` of the last `spanMs`, and always the last two. Oldest first. */
export function useHistory<T>(value: T | undefined, spanMs = HISTORY_MS): Reading<T>[] {
  const history = useRef<Reading<T>[]>([]);
  return useMemo(() => {
    const ms = Date.now();
    const last = history.current.at(-1);
    const isTooSoon = last && ms - last.ms < 300; // For a steady rate.
    if (value !== undefined && !isTooSoon) {
      history.current = [...history.current.filter((old) => old === last || ms - old.ms < spanMs), { ms, value }];
    }
    return history.current;
  }, [value]);
}

/** Per second, at each reading. It is null at the first, and where a restart has set the counter back. */
export function rates<T>(history: Reading<T>[], counter: (value: T) => number | undefined): (number | null)[] {
  return history.map((now, i) => {
    const before = history[i - 1];
    if (!before) return null;
    const growth = (counter(now.value) ?? NaN) - (counter(before.value) ?? NaN);
    return growth >= 0 ? (1000 * growth) / (now.ms - before.ms) : null;
  });
}

export function latestRate<T>(history: Reading<T>[], counter: (value: T) => number | undefined): number | null {
  return rates(history.slice(-2), counter).at(-1) ?? null;
}
