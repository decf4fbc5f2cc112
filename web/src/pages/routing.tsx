import type { VNode } from "preact";
import { useRef } from "preact/hooks";
import { api, type Schema } from "../api/client";
import { usePoll, useSettled } from "../api/polling";
import { plural } from "../format";
import { Empty, Field, Heading, Notice, Problem } from "../parts/basics";
import { Graph } from "../parts/graph";
import { amend, type Query } from "../place";
import { parseHeaders } from "./headers";
import type { PageProps } from "./page";
import { bindingsToDraw, drawRouting, loadQueues, loadWiring, queuesIn } from "./routing-graph";

type Exchange = Schema<"Exchange">;

const EVERY_MS = 3000;
const NAMED_MAX = 5;

function Verdict({ route: { topics, topic_count, channel } }: { route: Schema<"Route"> }): VNode {
  const names = topics.slice(0, NAMED_MAX).join(", ") + (topic_count > NAMED_MAX ? ", …" : "");
  const queues = topic_count > 0 ? `Reaches ${plural(topic_count, "queue")}: ${names}.` : "Reaches no queue.";
  return (
    <Notice tone={topic_count > 0 ? "good" : "warn"}>
      {queues}
      {channel && " The key is also a channel, whose listeners would get it."}
    </Notice>
  );
}

interface DrawingProps {
  namespace: string;
  exchange: string;
  exchanges: Exchange[];
  query: Query;
}

function Drawing({ namespace, exchange, exchanges, query }: DrawingProps): VNode {
  const [key, headers] = [useSettled(query.key), useSettled(query.headers)];
  const isFanout = exchanges.find(({ name }) => name === exchange)?.type === "fanout";
  const isAsked = key !== undefined || headers !== undefined || isFanout;
  const wiring = usePoll(() => loadWiring(namespace, exchange, exchanges), [exchange, exchanges], Infinity);
  const asked = usePoll(
    async () =>
      isAsked
        ? api.get("/v1/route", { namespace, exchange, routing_key: key, headers: parseHeaders(headers ?? "") })
        : undefined,
    [exchange, key, headers, isAsked],
    EVERY_MS,
  );
  const route = asked.error ? undefined : asked.data;
  const bindings = wiring.data ? bindingsToDraw(wiring.data, route) : [];
  const names = queuesIn(bindings);
  const queues = usePoll(() => loadQueues(namespace, names), [JSON.stringify(names)], EVERY_MS);
  const omitted = wiring.data ? wiring.data.omitted + wiring.data.bindings.length - bindings.length : 0;
  return (
    <div class="card canvas">
      <Problem error={wiring.error ?? asked.error} />
      {route && <Verdict route={route} />}
      {!route && !asked.error && <Notice tone="plain">Type a key to light up its path. Nothing is published.</Notice>}
      {wiring.data && <Graph label="Routes" dims={!!route} {...drawRouting(wiring.data, queues.data, route)} />}
      {omitted > 0 && (
        <p class="none">{plural(omitted, "more binding")} not drawn. A key brings up those that it matches.</p>
      )}
    </div>
  );
}

export function Routing({ namespace, query }: PageProps): VNode {
  const { data, error } = usePoll(() => api.get("/v1/exchanges", { namespace, limit: 1000 }), [], EVERY_MS);
  const busiest = useRef<string | undefined>(undefined);
  busiest.current ??= [...(data?.items ?? [])].sort((a, b) => b.bindings - a.bindings)[0]?.name;
  const exchange = query.exchange ?? busiest.current;
  const names = new Set([...(data?.items.map(({ name }) => name) ?? []), exchange]);
  const typed = (name: string) => (event: { currentTarget: HTMLInputElement }) =>
    amend({ exchange, [name]: event.currentTarget.value || undefined });
  return (
    <>
      <Heading title="Routing" about="From exchanges to queues to consumers" />
      <div class="fields">
        <Field label="Exchange">
          <select value={exchange} onChange={(event) => amend({ exchange: event.currentTarget.value })}>
            {[...names].map((name) => (
              <option value={name}>{name}</option>
            ))}
          </select>
        </Field>
        <Field label="Routing key">
          <input
            class="code"
            spellcheck={false}
            autocapitalize="none"
            placeholder="order.eu.created"
            value={query.key ?? ""}
            onInput={typed("key")}
          />
        </Field>
        <Field label="Headers">
          <input
            class="code"
            spellcheck={false}
            autocapitalize="none"
            placeholder="name: value; name: value"
            value={query.headers ?? ""}
            onInput={typed("headers")}
          />
        </Field>
      </div>
      <Problem error={error} />
      {data && exchange === undefined && <Empty icon="lock" title="No exchange that you may read" />}
      {data && exchange !== undefined && (
        <Drawing namespace={namespace} exchange={exchange} exchanges={data.items} query={query} />
      )}
    </>
  );
}
