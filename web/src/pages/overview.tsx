import type { ComponentChildren, VNode } from "preact";
import { useMemo } from "preact/hooks";
import { api, type Schema } from "../api/client";
import { latestRate } from "../api/history";
import { usePoll } from "../api/polling";
import { bytes, count, duration, plural, rate } from "../format";
import { Badge, Card, Count, Facts, Heading, Meter, Problem, Stat } from "../parts/basics";
import { Table } from "../parts/table";
import { link } from "../place";
import { Activity, censusColumns } from "./census";
import type { PageProps } from "./page";
import { NoTopics, topicKey, TopicName } from "./topics";

function LargestBacklogs({ namespace }: { namespace: string }): VNode {
  const { data, error } = usePoll(() => api.get("/v1/topics", { namespace, sort: "backlog", limit: 7 }), []);
  const most = data?.items[0]?.backlog ?? 0;
  return (
    <Card title="Largest backlogs" aside={<a href={link("topics", { sort: "backlog" })}>All topics</a>}>
      <Problem error={error} />
      <Table
        rows={data?.items}
        keyOf={topicKey}
        empty={<NoTopics />}
        columns={[
          { title: "Topic", look: "wide", cell: (topic) => <TopicName topic={topic} /> },
          { title: "Share", look: "minor unlabelled", cell: ({ backlog }) => <Meter share={backlog / most} /> },
          censusColumns.backlog,
          censusColumns.age,
          censusColumns.consumers,
        ]}
      />
    </Card>
  );
}

function Usage({ used, most, isFull }: { used: number; most: number; isFull: boolean }): VNode {
  return (
    <>
      {bytes(used)} <span class="faint">of {bytes(most)}</span>
      <Meter share={used / most} tone={isFull ? "bad" : "good"} />
    </>
  );
}

const durability: Record<Schema<"Status">["sync"], VNode> = {
  always: <Badge tone="good">always</Badge>,
  interval: <Badge tone="warn">at intervals</Badge>,
  off: <Badge tone="bad">off</Badge>,
};

/** A node that does not lead answers /v1/status for itself, and all else for the leader. */
const serves = ({ role }: Schema<"Status">): boolean => role === "single" || role === "leader";

function Broker({ status, statuses }: PageProps): VNode {
  const { role, memory, disk, totals, sync, connections } = status;
  const traffic: [string, ComponentChildren][] = [
    ["To channels", `${rate(latestRate(statuses, (each) => each.totals.channel_published))} /s`],
    ["Unroutable", <Count of={totals.unroutable} />],
    ["Refused", <Count of={totals.refused} />],
    ["Dropped", <Count of={totals.dropped + totals.trimmed_unconsumed} />],
  ];
  return (
    <Card title={role === "single" ? "Broker" : "This node"} aside={role !== "single" && <Badge>{role}</Badge>}>
      <Facts
        of={[
          ["Memory", <Usage used={memory.used_bytes} most={memory.limit_bytes} isFull={memory.full} />],
          ["Disk", <Usage used={disk.used_bytes} most={disk.used_bytes + disk.free_bytes} isFull={disk.low} />],
          ["Sync to disk", durability[sync]],
          ["Connections", count(connections)],
          ...(serves(status) ? traffic : []),
        ]}
      />
    </Card>
  );
}

export function Overview(props: PageProps): VNode {
  const { namespace, status, statuses, summary, summaries } = props;
  const totals = useMemo(() => statuses.map(({ ms, value }) => ({ ms, value: value.totals })), [statuses]);
  const about = [
    ...(summary ? [plural(summary.topics, "topic"), plural(summary.subscriptions, "subscription")] : []),
    `up for ${duration(status.now_ms - status.started_ms)}`,
  ];
  // Where they cover the same, the broker's own counters are better: they still count topics that have gone.
  const flows = serves(status) && status.namespaces <= 1 ? totals : summaries;
  return (
    <>
      <Heading title="Overview" about={about.join(" · ")} />
      <Activity census={summary} flows={flows} censuses={summaries}>
        <Stat
          label="Dead letters"
          value={summary ? count(summary.dead_letters) : "–"}
          tone={summary?.dead_letters ? "bad" : "plain"}
        >
          {summary?.dead_letters ? <a href={link("dead-letters")}>Inspect and redrive</a> : "none kept"}
        </Stat>
      </Activity>
      <div class="pair uneven">
        <LargestBacklogs namespace={namespace} />
        <Broker {...props} />
      </div>
    </>
  );
}
