// The HTTP API. scripts/lint writes schema.d.ts from docs/openapi.yaml, so each call is checked against that file.
import type { components, paths } from "./schema";

export type Schema<Name extends keyof components["schemas"]> = components["schemas"][Name];

type Method = "get" | "post" | "put" | "delete";
type PathWith<M extends Method> = { [P in keyof paths]: paths[P] extends Record<M, object> ? P : never }[keyof paths];
type OrNothing<T> = [NonNullable<T>] extends [never] ? unknown : NonNullable<T>;
type Given<Operation> = Operation extends { parameters: { path?: infer Path; query?: infer Query } }
  ? OrNothing<Path> & OrNothing<Query>
  : never;
type Reply<Operation> = Operation extends { responses: { 200: { content: { "application/json": infer Body } } } }
  ? Body
  : undefined;
type Values = Record<string, string | number | boolean | undefined>;

export class ApiError extends Error {
  /** `status` is 0 if there was no reply. */
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

/** Tells of "change" after each call that may have made one. */
export const broker = new EventTarget();

// A browser resolves dots in a path however they are escaped, and so would ask about something else.
function segment(name: string): string {
  if (["", ".", ".."].includes(name)) throw new ApiError(400, `a browser cannot put the name '${name}' in a URL`);
  return encodeURIComponent(name);
}

// It is relative, for a proxy that serves weir under a path.
function urlOf(path: string, given: Values): string {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(given)) {
    if (value !== undefined && !path.includes(`{${name}}`)) query.set(name, String(value));
  }
  return `.${path.replace(/\{(\w+)\}/g, (_, name: string) => segment(String(given[name])))}?${query.toString()}`;
}

// A message's headers may hold 64-bit ids, which a double would round.
function keepDigits(_: string, value: unknown, context?: { source?: string }): unknown {
  return Number.isInteger(value) && !Number.isSafeInteger(value) ? (context?.source ?? value) : value;
}

// Giving a request up also closes the browser's prompt for a login, so only a broker that was answering is timed.
let wasAnswering = false;

async function request(method: Method, path: string, given: Values, json?: string): Promise<unknown> {
  // The page's own address may hold a login, which fetch would refuse.
  const url = new URL(urlOf(path, given), location.origin + location.pathname);
  const signal = method === "get" && wasAnswering ? AbortSignal.timeout(15_000) : undefined;
  const response = await fetch(url, { method, body: json, signal }).catch(() => {
    wasAnswering = false;
    throw new ApiError(0, "the broker does not answer");
  });
  wasAnswering = response.status !== 401;
  const text = await response.text();
  const isJson = response.headers.get("Content-Type")?.startsWith("application/json");
  const reply: unknown = isJson ? JSON.parse(text, path.includes("/messages") ? keepDigits : undefined) : undefined;
  if (method !== "get") broker.dispatchEvent(new Event("change"));
  if (response.ok) return reply;
  throw new ApiError(response.status, (reply as Schema<"Error"> | undefined)?.message ?? `HTTP ${response.status}`);
}

function caller<M extends Method>(method: M) {
  return <P extends PathWith<M>>(path: P, given: Given<paths[P][M]>, json?: string) =>
    request(method, path, given, json) as Promise<Reply<paths[P][M]>>;
}

/** `given` holds the path's names and the query's parameters alike. */
export const api = { get: caller("get"), post: caller("post"), put: caller("put"), delete: caller("delete") };
