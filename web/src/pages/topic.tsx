import type { VNode } from "preact";
import { api, type Schema } from "../api/client";
import { useHistory } from "../api/history";
import { usePages, usePoll } from "../api/polling";
import { asText, bytes, count, duration, plural } from "../format";
import { Badge, Card, Count, Facts, Heading, Name, Problem, Stat } from "../parts/basics";
import { Confirm } from "../parts/dialog";
import { PagedTable } from "../parts/table";
import { link, topicLink } from "../place";
import { Activity, censusColumns } from "./census";
import { Messages } from "./messages";
import type { PageProps } from "./page";
import { bindingLabel } from "./routing-graph";
import { Kind } from "./topics";

interface OfTopic {
  namespace: string;
  topic: string;
}

function limits({ settings }: Schema<"Subscription">): string {
  const { message_ttl_ms, max_length, max_length_bytes, delivery_limit, dead_letter_exchange } = settings;
  const said = [
    message_ttl_ms !== null && `TTL ${duration(message_ttl_ms)}`,
    max_length !== null && `at most ${count(max_length)}`,
    max_length_bytes !== null && `at most ${bytes(max_length_bytes)}`,
    delivery_limit !== null && `delivery limit ${count(delivery_limit)}`,
    dead_letter_exchange !== undefined &&
      `dead letters to ${dead_letter_exchange || (settings.dead_letter_routing_key ?? "")}`,
  ];
  return said.filter(Boolean).join(" · ");
}

function Subscriptions({ namespace, topic }: OfTopic): VNode {
  const pages = usePages(
    (cursor) => api.get("/v1/topics/{topic}/subscriptions", { namespace, topic, cursor, limit: 20 }),
    [],
  );
  const unfinished = (subscription: string): string => link("topic", { topic, tab: "messages", subscription });
  return (
    <Card title="Subscriptions">
      <PagedTable
        pages={pages}
        keyOf={({ name }) => name}
        empty="Nobody has subscribed."
        columns={[
          { title: "Name", look: "wide", cell: ({ name }) => <Name text={name} href={unfinished(name)} /> },
          { title: "Limits", look: "wide minor muted", cell: (row) => <Name text={limits(row)} /> },
          { title: "Type", cell: ({ type }) => <Badge>{type.replace("_", " ")}</Badge> },
          censusColumns.backlog,
          censusColumns.pending,
          { title: "Acked", look: "number minor", cell: (row) => <Count of={row.acknowledged} /> },
          censusColumns.age,
          censusColumns.consumers,
        ]}
      />
    </Card>
  );
}

function Consumers({ namespace, topic }: OfTopic): VNode {
  const pages = usePages(
    (cursor) => api.get("/v1/topics/{topic}/consumers", { namespace, topic, cursor, limit: 20 }),
    [],
  );
  return (
    <Card title="Consumers">
      <PagedTable
        pages={pages}
        empty="Nobody is consuming."
        columns={[
          { title: "Name", look: "wide", cell: ({ name }) => <Name text={name || "–"} /> },
          { title: "Subscription", look: "wide minor", cell: ({ subscription }) => <Name text={subscription} /> },
          { title: "Protocol", cell: ({ protocol }) => <Badge tone="info">{protocol}</Badge> },
          { title: "Address", look: "minor muted", cell: ({ address }) => address },
          { title: "Pending", look: "number", cell: ({ pending }) => <Count of={pending} /> },
        ]}
      />
    </Card>
  );
}

function Bindings({ namespace, topic }: OfTopic): VNode | null {
  const pages = usePages(
    (cursor) => api.get("/v1/topics/{topic}/bindings", { namespace, topic, cursor, limit: 20 }),
    [],
    5000,
  );
  if (!pages.data?.total) return null;
  return (
    <Card title="Bindings">
      <PagedTable
        pages={pages}
        columns={[
          {
            title: "From",
            look: "wide",
            cell: ({ source }) => <Name text={source} href={link("routing", { exchange: source })} />,
          },
          { title: "Matching", look: "wide code", cell: (binding) => <Name text={bindingLabel(binding)} /> },
        ]}
      />
    </Card>
  );
}

function Details({ topic }: { topic: Schema<"Topic"> }): VNode {
  const declared = Object.entries(topic.queue?.arguments ?? {});
  return (
    <Card title="Details">
      <Facts
        of={[
          ["Durable", topic.durable ? "yes" : "no"],
          ["Queue type", topic.queue?.type],
          ["Exclusive", topic.queue?.exclusive ? "yes" : undefined],
          ["Auto-delete", topic.queue?.auto_delete ? "yes" : undefined],
          ["Partitions", topic.partitions || undefined],
          ["Policy", topic.policy],
          ["Dead-lettered", <Count of={topic.dead_lettered} />],
          ["Dropped", <Count of={topic.dropped} />],
          ...declared.map(([name, value]): [string, string] => [name, asText(value)]),
        ]}
      />
    </Card>
  );
}

function Actions({ namespace, topic, isQueue }: OfTopic & { isQueue: boolean }): VNode {
  async function purge(): Promise<string> {
    const { purged } = await api.post("/v1/topics/{topic}/purge", { namespace, topic });
    return `Purged ${plural(purged, "message")}.`;
  }
  async function remove(): Promise<string> {
    await api.delete("/v1/topics/{topic}", { namespace, topic });
    location.hash = link("topics");
    return `Deleted ${topic}.`;
  }
  return (
    <>
      <Confirm verb="Purge" question={`Purge ${topic}?`} act={purge}>
        {isQueue ? "The messages that wait in this queue" : "All of its messages"} will be lost for good.
      </Confirm>
      <Confirm verb="Delete" question={`Delete ${topic}?`} act={remove}>
        Its messages, subscriptions and bindings will be lost for good.
      </Confirm>
    </>
  );
}

function OneTopic({ namespace, query }: PageProps): VNode {
  const { topic = "", tab } = query;
  const of = { namespace, topic };
  const { data, error } = usePoll(() => api.get("/v1/topics/{topic}", of), []);
  const history = useHistory(data);
  return (
    <>
      <Heading title={topic} about={data && <Kind topic={data} />}>
        {data && <Actions {...of} isQueue={data.queue !== undefined} />}
      </Heading>
      <Problem error={error} />
      {data && (
        <nav class="tabs" aria-label="Views of the topic">
          <a href={topicLink(topic)} aria-current={!tab && "page"}>
            Activity
          </a>
          <a href={link("topic", { topic, tab: "messages" })} aria-current={!!tab && "page"}>
            Messages
          </a>
        </nav>
      )}
      {data && tab && <Messages {...of} query={query} />}
      {data && !tab && (
        <>
          <Activity census={data} flows={history} censuses={history}>
            <Stat label="Stored" value={count(data.messages)}>
              {bytes(data.bytes)}
            </Stat>
          </Activity>
          <Subscriptions {...of} />
          <div class="pair uneven">
            <div class="stack">
              <Consumers {...of} />
              <Bindings {...of} />
            </div>
            <Details topic={data} />
          </div>
        </>
      )}
    </>
  );
}

/** The key makes each topic start with charts of its own. */
export const Topic = (props: PageProps): VNode => <OneTopic key={props.query.topic} {...props} />;
