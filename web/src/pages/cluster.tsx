import type { VNode } from "preact";
import { api, type Schema } from "../api/client";
import { latestRate, useHistory } from "../api/history";
import { usePoll } from "../api/polling";
import { count, rate } from "../format";
import { Badge, Card, Count, Heading, Name, Notice, Problem, Stat, type Tone } from "../parts/basics";
import { Graph, type GraphEdge, type GraphNode } from "../parts/graph";
import { Table } from "../parts/table";

type View = Schema<"Cluster">;
type Member = View["nodes"][number];

const tones: Record<Member["role"], Tone> = {
  leader: "good",
  follower: "info",
  joining: "warn",
  repairing: "warn",
  down: "bad",
};

function draw({ leader, nodes }: View): { nodes: GraphNode[]; edges: GraphEdge[] } {
  return {
    nodes: nodes.map(({ id, role, address }) => ({
      id: String(id),
      column: leader && id !== leader ? 1 : 0,
      icon: "server",
      title: `Node ${id}`,
      detail: address,
      tone: tones[role],
    })),
    edges: nodes
      .filter(({ id }) => id !== leader)
      .map(({ id, role, lag }) => ({
        from: String(leader),
        to: String(id),
        label: role !== "follower" ? role : lag > 0 ? `${count(lag)} behind` : "in step",
        dashed: role === "down",
        lit: role !== "down",
      })),
  };
}

function Members({ view }: { view: View }): VNode {
  return (
    <Table
      rows={view.nodes}
      keyOf={({ id }) => id}
      columns={[
        { title: "Node", cell: ({ id }) => id },
        { title: "Address", look: "wide code", cell: ({ address }) => <Name text={address} /> },
        {
          title: "Role",
          cell: ({ role, damaged }) => (
            <>
              <Badge tone={tones[role]}>{role}</Badge> {damaged && <Badge tone="bad">damaged</Badge>}
            </>
          ),
        },
        { title: "Votes", look: "minor", cell: ({ voter }) => (voter ? "yes" : "no") },
        { title: "Last batch", look: "number minor", cell: ({ last }) => count(last) },
        { title: "Batches behind", look: "number", cell: ({ lag }) => <Count of={lag} /> },
      ]}
    />
  );
}

export function Cluster(): VNode {
  const { data: view, error } = usePoll(() => api.get("/v1/cluster", {}), []);
  const history = useHistory(view, 0);
  const voters = view?.nodes.filter(({ voter }) => voter) ?? [];
  const up = voters.filter(({ role }) => role !== "down").length;
  const quorum = Math.floor(voters.length / 2) + 1;
  return (
    <>
      <Heading title="Cluster" about={view && `As node ${view.id} sees it`} />
      <Problem error={error} />
      {view && (
        <>
          {!view.leader && <Notice tone="bad">There is no leader, so no client is served until one is elected.</Notice>}
          <div class="stats">
            <Stat
              label="Leader"
              value={view.leader ? `Node ${view.leader}` : "None"}
              tone={view.leader ? "plain" : "bad"}
            >
              term {count(view.term)}
            </Stat>
            <Stat label="Voters up" value={`${up} of ${voters.length}`} tone={up < voters.length ? "bad" : "plain"}>
              {quorum} needed
            </Stat>
            <Stat label="Committed" value={rate(latestRate(history, ({ committed }) => committed))} unit="batches/s">
              up to batch {count(view.committed)}
            </Stat>
          </div>
          <div class="card canvas">
            <Graph label="Replication" {...draw(view)} />
          </div>
          <Card title="Nodes">
            <Members view={view} />
          </Card>
        </>
      )}
    </>
  );
}
