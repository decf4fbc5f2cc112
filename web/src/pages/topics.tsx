// The broker searches, sorts and pages, so the browser holds one page however many topics there are.
import type { VNode } from "preact";
import { api, type Schema } from "../api/client";
import { latestRate, useHistory } from "../api/history";
import { usePages, useSettled } from "../api/polling";
import { bytes, plural, rate } from "../format";
import { Badge, Choice, Count, Empty, Heading, Name } from "../parts/basics";
import { Icon } from "../parts/icon";
import { type Column, PagedTable } from "../parts/table";
import { amend, topicLink } from "../place";
import { censusColumns } from "./census";
import type { PageProps } from "./page";

type Topic = Schema<"Topic">;
type Order = "name" | "backlog" | "bytes" | "consumers" | "age";

const kinds = { any: "All", queue: "Queues", stream: "Streams", topic: "Topics", list: "Lists" };

/** A list may share its name with a topic, or with a list of another database. */
export const topicKey = ({ name, database }: Topic): string => `${database ?? ""}/${name}`;

/** A Redis list has no page of its own. */
export function TopicName({ topic }: { topic: Topic }): VNode {
  return <Name text={topic.name} href={topic.kind === "list" ? undefined : topicLink(topic.name)} />;
}

export function NoTopics(): VNode {
  return (
    <Empty icon="topic" title="No topics yet">
      Connect a client, or press <kbd>P</kbd> to publish a test message.
    </Empty>
  );
}

export function Kind({ topic }: { topic: Topic }): VNode {
  if (topic.dead_letters) return <Badge tone="bad">dead letters</Badge>;
  if (topic.kind === "list") return <Badge tone="plain">{`list, db ${topic.database}`}</Badge>;
  return <Badge tone={({ queue: "plain", stream: "info", topic: "good" } as const)[topic.kind]}>{topic.kind}</Badge>;
}

function enterList(event: KeyboardEvent): void {
  if (event.key !== "ArrowDown") return;
  event.preventDefault();
  document.querySelector<HTMLElement>("tbody a")?.focus();
}

export function Topics({ namespace, query }: PageProps): VNode {
  const search = useSettled(query.search);
  const sort = (query.sort ?? "name") as Order;
  const kind = (query.kind ?? "any") as keyof typeof kinds;
  const pages = usePages(
    (cursor) => api.get("/v1/topics", { namespace, search, sort, kind, cursor, limit: 50 }),
    [search, sort, kind],
  );
  const history = useHistory(pages.data, 0);

  const sorting = (order: Order, column: Column<Topic>): Column<Topic> => ({
    ...column,
    sort: () => amend({ sort: order }),
    sorted: order !== sort ? undefined : order === "name" ? "ascending" : "descending",
  });
  const rateColumn = (title: string, counter: "published" | "delivered"): Column<Topic> => ({
    title,
    look: "number minor",
    cell: (row) => {
      const perSecond = latestRate(
        history,
        ({ items }) => items.find((topic) => topicKey(topic) === topicKey(row))?.[counter],
      );
      return <Count of={perSecond ?? 0} format={() => rate(perSecond)} />;
    },
  });

  return (
    <>
      <Heading title="Topics" about={pages.data && plural(pages.data.total ?? 0, "topic")}>
        <label class="search">
          <Icon name="search" />
          <input
            type="search"
            aria-label="Search topics"
            placeholder="Search"
            value={query.search ?? ""}
            onInput={(event) => amend({ search: event.currentTarget.value || undefined })}
            onKeyDown={enterList}
          />
          <kbd aria-hidden="true">/</kbd>
        </label>
        <Choice label="Kind" options={kinds} value={kind} onChange={(kind) => amend({ kind })} />
      </Heading>
      <div class="card">
        <PagedTable
          pages={pages}
          keyOf={topicKey}
          empty={search || kind !== "any" ? <Empty icon="search" title="No topic matches" /> : <NoTopics />}
          columns={[
            sorting("name", {
              title: "Name",
              look: "wide",
              cell: (topic) => <TopicName topic={topic} />,
            }),
            { title: "Kind", look: "minor", cell: (topic) => <Kind topic={topic} /> },
            rateColumn("In /s", "published"),
            rateColumn("Out /s", "delivered"),
            sorting("backlog", censusColumns.backlog),
            sorting("age", censusColumns.age),
            sorting("consumers", censusColumns.consumers),
            sorting("bytes", { title: "Size", look: "number", cell: (t) => <Count of={t.bytes} format={bytes} /> }),
          ]}
        />
      </div>
    </>
  );
}
