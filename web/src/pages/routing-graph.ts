// The part of a namespace that the routing page draws: what an exchange leads to, and the path of one key.
import { api, type Schema } from "../api/client";
import { asText, brief, plural } from "../format";
import type { GraphEdge, GraphNode } from "../parts/graph";
import { amended, topicLink } from "../place";

type Binding = Schema<"Binding">;
type Exchange = Schema<"Exchange">;
type Route = Schema<"Route">;

const BINDINGS_DRAWN = 30; // And as many again that match.
const CONSUMERS_DRAWN = 3; // For each queue.

export interface Wiring {
  /** Where the drawing starts. */
  roots: string[];
  exchanges: Map<string, Exchange>;
  bindings: Binding[];
  /** How many more bindings those exchanges have. */
  omitted: number;
}

export type Queues = Map<string, { topic: Schema<"Topic">; consumers: Schema<"Consumer">[] }>;

const exchangeId = (name: string): string => `exchange ${name}`;
const queueId = (name: string): string => `queue ${name}`;
const destinationId = (binding: Binding): string => `${binding.destination_type} ${binding.destination}`;
const pairOf = (binding: Binding): string => JSON.stringify([binding.source, destinationId(binding)]);
const identityOf = (binding: Binding): string =>
  pairOf(binding) + JSON.stringify([binding.routing_key, binding.arguments]);

export function bindingLabel(binding: Binding): string {
  const pairs = Object.entries(binding.arguments).map(([name, value]) => `${name}=${asText(value)}`);
  return [binding.routing_key, ...pairs].filter(Boolean).join(" ");
}

/** All of `listed` if that is small, or else what `chosen` leads to. */
export async function loadWiring(namespace: string, chosen: string, listed: Exchange[]): Promise<Wiring> {
  const wired = listed.filter(({ bindings, alternate }) => bindings > 0 || alternate);
  const isSmall = wired.reduce((sum, { bindings }) => sum + Math.max(bindings, 1), 0) <= BINDINGS_DRAWN;
  const roots = [chosen, ...(isSmall ? wired.map(({ name }) => name) : [])];
  const wiring: Wiring = {
    roots,
    exchanges: new Map(listed.map((each) => [each.name, each])),
    bindings: [],
    omitted: 0,
  };
  const reached = new Set(roots);
  for (const exchange of reached) {
    const known = wiring.exchanges.get(exchange);
    const limit = BINDINGS_DRAWN - wiring.bindings.length;
    if (known?.alternate && wiring.exchanges.has(known.alternate)) reached.add(known.alternate);
    wiring.omitted += known?.bindings ?? 0;
    if (limit === 0 || known?.bindings === 0) continue;
    const { items } = await api.get("/v1/exchanges/{exchange}/bindings", { namespace, exchange, limit });
    wiring.bindings.push(...items);
    wiring.omitted -= known ? items.length : 0;
    for (const binding of items) if (binding.destination_type === "exchange") reached.add(binding.destination);
  }
  return wiring;
}

/** Those that match are always among them. If not all fit, they come first. */
export function bindingsToDraw(wiring: Wiring, route?: Route): Binding[] {
  const known = new Set(wiring.bindings.map(identityOf));
  const more = route?.bindings.filter((binding) => !known.has(identityOf(binding))) ?? [];
  return [...more.slice(0, BINDINGS_DRAWN), ...wiring.bindings];
}

/** One that cannot be read, because it has just gone, is drawn without its figures. */
export async function loadQueues(namespace: string, names: string[]): Promise<Queues> {
  const queues: Queues = new Map();
  async function load(name: string): Promise<void> {
    const topic = await api.get("/v1/topics/{topic}", { namespace, topic: name });
    const page = topic.consumers
      ? await api.get("/v1/topics/{topic}/consumers", { namespace, topic: name, limit: CONSUMERS_DRAWN })
      : undefined;
    queues.set(name, { topic, consumers: page?.items ?? [] });
  }
  await Promise.allSettled(names.map(load));
  return queues;
}

/** One edge for all the bindings between a pair, named after one that matches if any does. */
function bindingEdges(bindings: Binding[], route?: Route): GraphEdge[] {
  const matching = new Set(route?.bindings.map(identityOf));
  const pairs = new Map<string, [Binding, ...Binding[]]>();
  for (const binding of bindings)
    pairs.set(pairOf(binding), [...(pairs.get(pairOf(binding)) ?? []), binding] as [Binding]);
  return [...pairs.values()].map((group) => {
    const match = group.find((binding) => matching.has(identityOf(binding)));
    const label = match ? bindingLabel(match) : group.map(bindingLabel).filter(Boolean).join(", ");
    return { from: exchangeId(group[0].source), to: destinationId(group[0]), label, lit: match !== undefined };
  });
}

/** Each exchange lies to the right of those that lead to it, but for the edge that closes a cycle. */
function columnsOf(names: string[], edges: GraphEdge[]): Map<string, number> {
  const columns = new Map<string, number>();
  const ids = new Set(names.map(exchangeId));
  const finished: string[] = [];
  const next = (id: string): string[] => edges.filter(({ from, to }) => from === id && ids.has(to)).map(({ to }) => to);
  function visit(id: string): void {
    if (columns.has(id)) return;
    columns.set(id, 0);
    next(id).forEach(visit);
    finished.unshift(id);
  }
  ids.forEach(visit);
  for (const [i, id] of finished.entries()) {
    for (const to of next(id).filter((to) => finished.indexOf(to) > i)) {
      columns.set(to, Math.max(columns.get(to) ?? 0, (columns.get(id) ?? 0) + 1));
    }
  }
  return columns;
}

function consumerNodes(name: string, queue: ReturnType<Queues["get"]>): Pick<GraphNode, "id" | "title" | "detail">[] {
  if (!queue) return [];
  const { topic, consumers } = queue;
  const shown = topic.consumers > CONSUMERS_DRAWN ? consumers.slice(0, -1) : consumers;
  const rest = topic.consumers - shown.length;
  const nodes = shown.map((each) => ({
    title: each.name || "consumer",
    detail: `${each.protocol} · holds ${brief(each.pending)}`,
  }));
  if (topic.consumers > CONSUMERS_DRAWN) nodes.push({ title: `${brief(rest)} more`, detail: "consumers" });
  return nodes.map((node, i) => ({ ...node, id: `consumer ${i} ${name}` }));
}

export const queuesIn = (bindings: Binding[]): string[] => [
  ...new Set(bindings.filter((binding) => binding.destination_type === "queue").map(({ destination }) => destination)),
];

export function drawRouting(
  wiring: Wiring,
  queues?: Queues,
  route?: Route,
): { nodes: GraphNode[]; edges: GraphEdge[] } {
  const bindings = bindingsToDraw(wiring, route);
  const edges = bindingEdges(bindings, route);
  const names = new Set([...wiring.roots, ...bindings.map(({ source }) => source)]);
  for (const binding of bindings) if (binding.destination_type === "exchange") names.add(binding.destination);
  for (const name of names) {
    const alternate = wiring.exchanges.get(name)?.alternate;
    if (!alternate || !wiring.exchanges.has(alternate)) continue;
    const lit = route?.alternates.some(({ source }) => source === name);
    names.add(alternate);
    edges.push({ from: exchangeId(name), to: exchangeId(alternate), label: "no match", dashed: true, lit });
  }

  const columns = columnsOf([...names], edges);
  const column = 1 + Math.max(...columns.values());
  const nodes = [...names].map((name): GraphNode => {
    const exchange = wiring.exchanges.get(name);
    return {
      id: exchangeId(name),
      column: columns.get(exchangeId(name)) ?? 0,
      icon: "exchange",
      title: name,
      detail: exchange ? `${exchange.type} · ${plural(exchange.bindings, "binding")}` : "exchange",
      href: amended({ exchange: name }),
      lit: route?.exchanges.includes(name),
    };
  });
  for (const name of queuesIn(bindings)) {
    const queue = queues?.get(name);
    const [id, lit] = [queueId(name), route?.topics.includes(name)];
    const detail = queue ? `backlog ${brief(queue.topic.backlog)}` : "queue";
    nodes.push({ id, column, icon: "topic", title: name, detail, href: topicLink(name), lit });
    for (const consumer of consumerNodes(name, queue)) {
      nodes.push({ ...consumer, column: column + 1, icon: "consumer", lit });
      edges.push({ from: id, to: consumer.id, lit });
    }
  }
  return { nodes, edges };
}
