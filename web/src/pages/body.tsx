// A message's body. However it is laid out, it is only ever text.
import type { VNode } from "preact";
import { useMemo, useState } from "preact/hooks";
import type { Schema } from "../api/client";
import { bytes } from "../format";
import { Choice } from "../parts/basics";

export const BODY_MAX = 64 << 10;

const INDENTS_MAX = 20;
const HEX_ROW = 16;

/** It works on the tokens, since parsing and printing would round large numbers and lose repeated names. */
function indented(text: string): string | undefined {
  try {
    if (typeof JSON.parse(text) !== "object") return undefined;
  } catch {
    return undefined;
  }
  let depth = 0;
  const newLine = (): string => `\n${"  ".repeat(Math.min(depth, INDENTS_MAX))}`;
  return text.replace(/"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/gs, (token) => {
    const opens = token === "{" || token === "[";
    const closes = token === "}" || token === "]";
    depth += Number(opens) - Number(closes);
    if (opens || token === ",") return token + newLine();
    if (closes) return newLine() + token;
    return token === ":" ? ": " : token.trim();
  });
}

function hexDump(data: Uint8Array): string {
  const hex = (number: number, width: number): string => number.toString(16).padStart(width, "0");
  const rows = Array.from({ length: Math.ceil(data.length / HEX_ROW) }, (_, i) => {
    const row = [...data.subarray(i * HEX_ROW, (i + 1) * HEX_ROW)];
    const digits = row.map((byte, at) => hex(byte, 2) + (at % 2 ? " " : "")).join("");
    const letters = String.fromCharCode(...row).replace(/[^ -~]/g, ".");
    return `${hex(i * HEX_ROW, 4)}  ${digits.padEnd(2.5 * HEX_ROW)} ${letters}`;
  });
  return rows.join("\n");
}

const titles = { json: "JSON", text: "Text", hex: "Hex" };
type View = keyof typeof titles;

function viewsOf({ body, body_base64 = "" }: Schema<"Message">): Partial<Record<View, string>> {
  if (body === undefined) return { hex: hexDump(Uint8Array.from(atob(body_base64), (byte) => byte.charCodeAt(0))) };
  const json = indented(body);
  return { ...(json && { json }), text: body, hex: hexDump(new TextEncoder().encode(body)) };
}

export function Body({ message }: { message: Schema<"Message"> }): VNode {
  const views = useMemo(() => viewsOf(message), [message.id]);
  const offered = Object.keys(views) as View[];
  const [view, setView] = useState(offered[0] ?? "hex");
  const options = Object.fromEntries(offered.map((name) => [name, titles[name]])) as Record<View, string>;
  return (
    <section aria-label="Body">
      <header>
        <h3>
          Body{" "}
          <span class="muted">
            {message.truncated && `first ${bytes(BODY_MAX)} of `}
            {bytes(message.size)}
          </span>
        </h3>
        <Choice label="Show the body as" options={options} value={view} onChange={setView} />
      </header>
      <pre class={view} tabIndex={0}>
        {views[view]}
      </pre>
    </section>
  );
}
