// Browsing, which consumes nothing.
import type { VNode } from "preact";
import { api, type Schema } from "../api/client";
import { usePages, usePoll, useSettled } from "../api/polling";
import { bytes, moment } from "../format";
import { Choice, Empty, Field, Name } from "../parts/basics";
import { type Column, PagedTable } from "../parts/table";
import { amend, amended, type Query } from "../place";
import { Inspector } from "./inspector";

type Message = Schema<"Message">;

export const PREVIEW = { limit: 25, max_body: 200 };

const orders = { newest: "Newest first", oldest: "Oldest first" };

export const messageColumns = {
  offset: {
    title: "Offset",
    look: "code",
    cell: ({ offset }) => <Name text={String(offset)} href={amended({ message: String(offset) })} />,
  },
  time: { title: "Time", look: "minor muted", cell: ({ time_ms }) => moment(time_ms) },
  body: {
    title: "Body",
    look: "wide code",
    cell: ({ body, size }) => (body ? <Name text={body} /> : <i class="muted">{size > 0 ? "binary" : "empty"}</i>),
  },
} satisfies Record<string, Column<Message>>;

interface BrowserProps {
  namespace: string;
  topic: string;
  query: Query;
}

/** A list of messages, and beside it the one that the URL names. */
export function WithInspector({ namespace, topic, query, children }: BrowserProps & { children: VNode }): VNode {
  return (
    <div class={query.message ? "pair browser" : undefined}>
      {children}
      {query.message && <Inspector key={query.message} namespace={namespace} topic={topic} message={query.message} />}
    </div>
  );
}

export function Messages({ namespace, topic, query }: BrowserProps): VNode {
  const { subscription, message } = query;
  const order = (query.order ?? "newest") as keyof typeof orders;
  const from = useSettled(query.from);
  const subscriptions = usePoll(
    () => api.get("/v1/topics/{topic}/subscriptions", { namespace, topic, limit: 1000 }),
    [],
    Infinity,
  );
  const pages = usePages(
    (cursor) =>
      api.get("/v1/topics/{topic}/messages", { namespace, topic, subscription, order, from, cursor, ...PREVIEW }),
    [subscription, order, from],
    message ? Infinity : 1000, // The list holds still while one is being read.
  );
  return (
    <>
      <div class="toolbar">
        <Choice label="Order" options={orders} value={order} onChange={(order) => amend({ order })} />
        <Field label="Show">
          <select
            value={subscription ?? ""}
            onChange={(event) => amend({ subscription: event.currentTarget.value || undefined })}
          >
            <option value="">All that are stored</option>
            {subscriptions.data?.items.map(({ name }) => (
              <option value={name}>The backlog of {name}</option>
            ))}
          </select>
        </Field>
        <Field label="From offset">
          <input
            type="number"
            min={0}
            value={query.from ?? ""}
            onInput={(event) => amend({ from: event.currentTarget.value || undefined })}
          />
        </Field>
        <form
          onSubmit={(event) => {
            event.preventDefault();
            amend({ message: (new FormData(event.currentTarget).get("message") as string).trim() || undefined });
          }}
        >
          <Field label="Trace">
            <input name="message" placeholder="Offset or id" />
          </Field>
        </form>
      </div>
      <WithInspector namespace={namespace} topic={topic} query={query}>
        <div class="card">
          <PagedTable
            pages={pages}
            keyOf={({ offset }) => offset}
            isCurrent={({ offset, id }) => message === String(offset) || message === id}
            empty={
              <Empty icon="topic" title="No messages here">
                One that has gone can still be traced by its offset.
              </Empty>
            }
            columns={[
              messageColumns.offset,
              messageColumns.time,
              { title: "Key", look: "minor short", cell: (row) => <Name text={row.key ?? row.routing_key ?? ""} /> },
              messageColumns.body,
              { title: "Size", look: "number minor muted", cell: ({ size }) => bytes(size) },
            ]}
          />
        </div>
      </WithInspector>
    </>
  );
}
