import type { VNode } from "preact";
import { useRef, useState } from "preact/hooks";
import { api, type Schema } from "../api/client";
import { usePages } from "../api/polling";
import { age, asText, bytes, count, plural, sentence } from "../format";
import { Badge, Card, Count, Empty, Heading, Name } from "../parts/basics";
import { Dialog, toast } from "../parts/dialog";
import { Icon } from "../parts/icon";
import { PagedTable } from "../parts/table";
import { link, type Query } from "../place";
import { messageColumns, PREVIEW, WithInspector } from "./messages";
import type { PageProps } from "./page";

interface Range {
  namespace: string;
  topic: string;
  from?: number;
  to?: number;
}

async function redrive(range: Range): Promise<undefined> {
  const { moved, left } = await api.post("/v1/topics/{topic}/redrive", range);
  const stayed = left > 0 ? ` ${count(left)} stayed: where they came from is unknown, gone or full.` : "";
  toast(`Sent ${plural(moved, "message")} back.${stayed}`, left > 0 ? "warn" : "good");
}

function RedriveOne(range: Range): VNode {
  const isBusy = useRef(false);
  function onClick(): void {
    if (isBusy.current) return;
    isBusy.current = true;
    redrive(range)
      .catch((error: unknown) => toast(sentence((error as Error).message), "bad"))
      .finally(() => (isBusy.current = false));
  }
  return (
    <button class="small" aria-label={`Redrive message ${String(range.from)}`} onClick={onClick}>
      Redrive
    </button>
  );
}

function RedriveAll(range: Range): VNode {
  const [isAsking, setAsking] = useState(false);
  return (
    <>
      <button class="primary" onClick={() => setAsking(true)}>
        <Icon name="redo" />
        Redrive all
      </button>
      {isAsking && (
        <Dialog
          title={`Redrive ${range.topic}?`}
          verb="Redrive"
          act={() => redrive(range)}
          onClose={() => setAsking(false)}
        >
          <p>Each message goes back to the subscription in which it failed, and is delivered again.</p>
        </Dialog>
      )}
    </>
  );
}

function death({ headers }: Schema<"Message">, part: "queue" | "subscription" | "reason"): string {
  return asText(headers?.[`x-last-death-${part}`] ?? "");
}

function Letters({ namespace, topic, query }: { namespace: string; topic: string; query: Query }): VNode {
  const pages = usePages(
    (cursor) => api.get("/v1/topics/{topic}/messages", { namespace, topic, cursor, ...PREVIEW }),
    [],
  );
  const origin = (row: Schema<"Message">): string =>
    [death(row, "queue"), death(row, "subscription")].filter(Boolean).join(" / ");
  return (
    <WithInspector namespace={namespace} topic={topic} query={query}>
      <Card
        title={`Letters in ${topic}`}
        aside={!!pages.data?.items.length && <RedriveAll namespace={namespace} topic={topic} />}
      >
        <PagedTable
          pages={pages}
          keyOf={({ offset }) => offset}
          isCurrent={({ offset }) => query.message === String(offset)}
          empty="None is left."
          columns={[
            messageColumns.offset,
            messageColumns.time,
            { title: "From", look: "short", cell: (row) => <Name text={origin(row) || "unknown"} /> },
            {
              title: "Why",
              look: "minor",
              cell: (row) => <Badge tone="bad">{death(row, "reason").replace("_", " ") || "unknown"}</Badge>,
            },
            messageColumns.body,
            {
              title: "Action",
              look: "unlabelled",
              cell: ({ offset }) => <RedriveOne namespace={namespace} topic={topic} from={offset} to={offset} />,
            },
          ]}
        />
      </Card>
    </WithInspector>
  );
}

export function DeadLetters({ namespace, query }: PageProps): VNode {
  const pages = usePages(
    (cursor) => api.get("/v1/topics", { namespace, dead_letters: true, sort: "messages", cursor, limit: 8 }),
    [],
  );
  // The fullest at first. It must not change under the user's hand as the counts do.
  const fullest = useRef<string | undefined>(undefined);
  fullest.current ??= pages.data?.items[0]?.name;
  const topic = query.topic ?? fullest.current;
  return (
    <>
      <Heading title="Dead letters" about="Rejected, expired, or failed too often" />
      <section class="card" aria-label="Topics with dead letters">
        <PagedTable
          pages={pages}
          keyOf={({ name }) => name}
          isCurrent={({ name }) => name === topic}
          empty={<Empty icon="dead" title="No dead letters" />}
          columns={[
            {
              title: "Topic",
              look: "wide",
              cell: ({ name }) => <Name text={name} href={link("dead-letters", { topic: name })} />,
            },
            { title: "Letters", look: "number", cell: ({ messages }) => <Count of={messages} /> },
            { title: "Oldest", look: "number", cell: (row) => <Count of={row.oldest_age_ms} format={age} /> },
            { title: "Size", look: "number minor", cell: (row) => <Count of={row.bytes} format={bytes} /> },
          ]}
        />
      </section>
      {topic !== undefined && <Letters key={topic} namespace={namespace} topic={topic} query={query} />}
    </>
  );
}
