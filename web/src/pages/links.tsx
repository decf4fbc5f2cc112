import type { VNode } from "preact";
import { api, type Schema } from "../api/client";
import { latestRate, type Reading, useHistory } from "../api/history";
import { usePoll } from "../api/polling";
import { bytes, count, plural, rate } from "../format";
import { Badge, Card, Count, Empty, Heading, Name, Notice, Problem, Stat, type Tone } from "../parts/basics";
import { Graph, type GraphEdge, type GraphNode } from "../parts/graph";
import { Table } from "../parts/table";

type Link = Schema<"Link">;

interface View {
  network: Schema<"Network">;
  links: Link[];
}

const tones: Record<Link["state"], Tone> = { up: "good", closing: "warn", down: "bad" };

async function load(): Promise<View> {
  const [network, page] = await Promise.all([api.get("/v1/network", {}), api.get("/v1/links", { limit: 1000 })]);
  return { network, links: page.items };
}

function rateOf(history: Reading<View>[], link: Link, way: "sent" | "received"): number | null {
  return latestRate(history, ({ links }) => links.find(({ id }) => id === link.id)?.[way].messages);
}

/** Arrows show which way messages may go. Beyond its own links a broker knows only the shortest ways. */
function draw({ network, links }: View, history: Reading<View>[]): { nodes: GraphNode[]; edges: GraphEdge[] } {
  const nodes = new Map<string, GraphNode>();
  const edges: GraphEdge[] = [];
  const add = (id: string, column: number, title: string, detail: string, tone: Tone): void => {
    if (!nodes.has(id)) nodes.set(id, { id, column, icon: "server", title, detail, tone });
  };
  add(network.id, 0, network.name, "this broker", "info");
  for (const link of [...links].sort((a, b) => Number(b.state === "up") - Number(a.state === "up"))) {
    const peer = link.peer?.id ?? link.id;
    const isUp = link.state === "up";
    const detail = isUp ? `wants ${count(link.received.demands)}, ${link.round_trip_ms ?? "–"} ms` : link.state;
    add(peer, 1, link.peer?.name ?? link.url, detail, tones[link.state]);
    for (const way of ["sent", "received"] as const) {
      if (!link.duplex && (way === "sent") !== (link.direction === "out")) continue;
      const [from, to] = way === "sent" ? [network.id, peer] : [peer, network.id];
      const perSecond = rateOf(history, link, way);
      const label = `${way === "sent" ? "out" : "in"} ${isUp ? `${rate(perSecond)}/s` : link.state}`;
      edges.push({ from, to, label, dashed: !isUp, lit: Boolean(perSecond) });
    }
  }
  for (const { id, name, hops, via } of network.brokers.filter((broker) => broker.hops > 1)) {
    add(id, hops, name, `${plural(hops, "hop")} away`, "plain");
    edges.push({ from: via, to: id });
  }
  return { nodes: [...nodes.values()], edges: edges.filter(({ from }) => nodes.has(from)) };
}

function LinkTable({ links }: { links: Link[] }): VNode {
  return (
    <Table
      rows={links}
      keyOf={({ id }) => id}
      columns={[
        { title: "Link", cell: ({ name }) => <Name text={name} /> },
        {
          title: "Broker",
          look: "wide",
          cell: ({ direction, peer, url }) => (
            <Name text={`${direction === "out" ? "to" : "from"} ${peer?.name ?? url}`} />
          ),
        },
        { title: "State", cell: ({ state }) => <Badge tone={tones[state]}>{state}</Badge> },
        { title: "Conduit", look: "minor", cell: ({ conduit }) => conduit },
        { title: "Sent", look: "number", cell: ({ sent }) => <Count of={sent.messages} /> },
        { title: "Bytes out", look: "number minor", cell: ({ sent }) => <Count of={sent.bytes} format={bytes} /> },
        { title: "Received", look: "number", cell: ({ received }) => <Count of={received.messages} /> },
        {
          title: "Bytes in",
          look: "number minor",
          cell: ({ received }) => <Count of={received.bytes} format={bytes} />,
        },
        { title: "Demands in", look: "number minor", cell: ({ received }) => <Count of={received.demands} /> },
        { title: "Demands out", look: "number minor", cell: ({ sent }) => <Count of={sent.demands} /> },
        { title: "In doubt", look: "number minor", cell: ({ in_doubt }) => <Count of={in_doubt} /> },
      ]}
    />
  );
}

function Network({ view }: { view: View }): VNode {
  const history = useHistory(view, 0);
  const { network, links } = view;
  const up = links.filter(({ state }) => state === "up").length;
  return (
    <>
      {links
        .filter(({ trouble }) => trouble)
        .map(({ id, trouble }) => (
          <Notice key={id} tone="bad">
            The link {id} is down: {trouble}.
          </Notice>
        ))}
      <div class="stats">
        <Stat label="Links up" value={`${up} of ${links.length}`} tone={up < links.length ? "bad" : "plain"}>
          {plural(network.brokers.length, "broker")} in reach
        </Stat>
        <Stat label="Waiting" value={count(network.waiting)} tone={network.waiting > 0 ? "warn" : "plain"}>
          on disk, for a link that is down or busy
        </Stat>
      </div>
      <div class="card canvas">
        <Graph label="Network" {...draw(view, history)} />
      </div>
      <Card title="Links">
        <LinkTable links={links} />
      </Card>
    </>
  );
}

export function Links(): VNode {
  const { data: view, error } = usePoll(load, []);
  return (
    <>
      <Heading title="Links" about={view && `The network, as ${view.network.name} sees it`} />
      <Problem error={error} />
      {view && view.links.length > 0 && <Network view={view} />}
      {view?.links.length === 0 && (
        <Empty icon="channel" title="No links">
          Join another broker with <code>weir links add NAME weir://HOST:7401</code>.
        </Empty>
      )}
    </>
  );
}
