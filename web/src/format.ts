// Numbers and times, as people read them.

const whole = new Intl.NumberFormat("en");
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const clock = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const calendar = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "medium" });

export const count = (number: number): string => whole.format(number);
export const brief = (number: number): string => compact.format(number);
export const plural = (number: number, noun: string): string => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export function rate(perSecond: number | null): string {
  if (perSecond === null) return "–";
  return perSecond < 10_000 ? count(Number(perSecond.toFixed(perSecond < 10 ? 1 : 0))) : brief(perSecond);
}

export function bytes(size: number): string {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const power = Math.min(Math.floor(Math.log2(size || 1) / 10), units.length - 1);
  const scaled = size / 1024 ** power;
  return `${scaled.toFixed(power > 0 && scaled < 100 ? 1 : 0)} ${units[power] ?? ""}`;
}

export function duration(ms: number): string {
  const seconds = Math.floor(ms / 1000);
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (hours >= 24) return `${Math.floor(hours / 24)} d ${hours % 24} h`;
  if (hours > 0) return `${hours} h ${minutes % 60} min`;
  if (minutes > 0) return `${minutes} min ${seconds % 60} s`;
  return seconds > 0 ? `${seconds} s` : `${Math.round(ms)} ms`;
}

export const age = (ms: number): string => (ms > 0 ? duration(ms) : "–");
export const timeOfDay = (ms: number): string => clock.format(ms);

/** In the browser's zone, with the date unless it is today. */
export function moment(ms: number): string {
  const date = new Date(ms);
  if (isNaN(date.getTime())) return `${ms} ms after 1970`;
  return (date.toDateString() === new Date().toDateString() ? clock : calendar).format(date);
}

export const asText = (value: unknown): string => (typeof value === "string" ? value : JSON.stringify(value));
export const sentence = (text: string): string => `${text.charAt(0).toUpperCase()}${text.slice(1)}.`;
