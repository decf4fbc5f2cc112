// What a namespace, a topic and a subscription have alike: a backlog, and counters.
import type { VNode } from "preact";
import type { Schema } from "../api/client";
import { rates, type Reading } from "../api/history";
import { age, count, rate } from "../format";
import { Count, Stat } from "../parts/basics";
import { Chart } from "../parts/chart";
import type { Column } from "../parts/table";

type Census = Schema<"Census">;
type Flow = Record<"published" | "delivered" | "acknowledged" | "redelivered" | "dead_lettered", number>;

export const censusColumns = {
  backlog: { title: "Backlog", look: "number", cell: (row) => <Count of={row.backlog} /> },
  pending: { title: "Pending", look: "number minor", cell: (row) => <Count of={row.pending} /> },
  age: { title: "Oldest", look: "number minor", cell: (row) => <Count of={row.oldest_age_ms} format={age} /> },
  consumers: { title: "Consumers", look: "number minor", cell: (row) => <Count of={row.consumers} /> },
} satisfies Record<string, Column<Census>>;

interface ActivityProps {
  census?: Census;
  flows: Reading<Flow>[];
  censuses: Reading<Census>[];
  /** One more Stat. */
  children: VNode;
}

export function Activity({ census, flows, censuses, children }: ActivityProps): VNode {
  const ratesOf = (counter: keyof Flow): (number | null)[] => rates(flows, (flow) => flow[counter]);
  const levels = (level: keyof Census): number[] => censuses.map(({ value }) => value[level]);
  const [published, delivered] = [ratesOf("published"), ratesOf("delivered")];
  const total = flows.at(-1)?.value;
  return (
    <>
      <div class="stats">
        <Stat label="Published" value={rate(published.at(-1) ?? null)} unit="/s">
          {total && `${count(total.published)} in all`}
        </Stat>
        <Stat label="Delivered" value={rate(delivered.at(-1) ?? null)} unit="/s">
          {total && `${count(total.redelivered)} redelivered`}
        </Stat>
        <Stat label="Backlog" value={census ? count(census.backlog) : "–"}>
          {census && (census.backlog > 0 ? `oldest ${age(census.oldest_age_ms)}` : "nothing waits")}
        </Stat>
        <Stat label="Consumers" value={census ? count(census.consumers) : "–"}>
          {census && `holding ${count(census.pending)}`}
        </Stat>
        {children}
      </div>
      <div class="pair">
        <Chart
          title="Messages a second"
          history={flows}
          format={rate}
          series={[
            { label: "Published", colour: "teal", values: published },
            { label: "Acked", colour: "violet", values: ratesOf("acknowledged") },
            { label: "Dead", colour: "rose", values: ratesOf("dead_lettered") },
          ]}
        />
        <Chart
          title="Backlog over time"
          history={censuses}
          format={count}
          series={[
            { label: "Ready", colour: "blue", values: levels("ready") },
            { label: "Pending", colour: "amber", values: levels("pending") },
            { label: "Delayed", colour: "violet", values: levels("delayed") },
          ]}
        />
      </div>
    </>
  );
}
