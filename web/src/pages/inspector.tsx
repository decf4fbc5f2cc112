// One message, and where it stands in each subscription.
import type { VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { api, type Schema } from "../api/client";
import { usePoll } from "../api/polling";
import { asText, count, duration, moment } from "../format";
import { Badge, Facts, Name, Problem, type Tone } from "../parts/basics";
import { Icon } from "../parts/icon";
import { amended, messageLink } from "../place";
import { Body, BODY_MAX } from "./body";

type Standing = Schema<"Standing">;

const tones: Record<Standing["state"], Tone> = {
  waiting: "info",
  delayed: "info",
  pending: "warn",
  acknowledged: "good",
  dead_lettered: "bad",
  dropped: "bad",
  finished: "plain",
};

const reasons: Record<NonNullable<Standing["reason"]>, string> = {
  rejected: "a consumer rejected it",
  expired: "it expired",
  maxlen: "the queue was full",
  delivery_limit: "it reached the delivery limit",
  purged: "it was purged",
  skipped: "it was skipped",
  trimmed: "it was trimmed",
};

function story({ state, ahead, until_ms, holder, held_ms, reason, at_ms, deliveries }: Standing): string {
  const said = [
    ahead !== undefined && (ahead > 0 ? `about ${count(ahead)} ahead of it` : "next in line"),
    until_ms !== undefined && `until ${moment(until_ms)}`,
    holder && `with ${holder.name || "a consumer"} (${[holder.protocol, holder.address].filter(Boolean).join(", ")})`,
    held_ms !== undefined && `for ${duration(held_ms)}`,
    reason && reasons[reason],
    at_ms !== undefined && `at ${moment(at_ms)}`,
    deliveries && `delivered ${deliveries === 1 ? "once" : `${count(deliveries)} times`}`,
    state === "finished" && "too long ago to say how",
  ];
  return said.filter(Boolean).join(" · ");
}

function Trace({ standings }: { standings: Standing[] }): VNode {
  return (
    <section aria-label="Trace">
      <h3>Trace</h3>
      {standings.length === 0 && <p class="muted">The topic has no subscriptions.</p>}
      <ul class="trace">
        {standings.map((standing) => (
          <li key={standing.name} class={tones[standing.state]}>
            <Name text={standing.name} />
            <Badge tone={tones[standing.state]}>{standing.state.replace("_", "-")}</Badge>
            <p>
              {story(standing)}
              {standing.dead_letter && (
                <>
                  {" · "}
                  <a href={messageLink(standing.dead_letter.topic, standing.dead_letter.offset)}>
                    sent to {standing.dead_letter.topic}
                  </a>
                </>
              )}
            </p>
          </li>
        ))}
      </ul>
    </section>
  );
}

function Pairs({ title, of }: { title: string; of: Record<string, unknown> }): VNode | null {
  const pairs = Object.entries(of).filter(([, value]) => value !== undefined);
  if (pairs.length === 0) return null;
  return (
    <section aria-label={title}>
      <h3>{title}</h3>
      <Facts of={pairs.map(([name, value]) => [name, asText(value)])} />
    </section>
  );
}

function Content({ message }: { message: Schema<"Message"> }): VNode {
  const { id, time_ms, key, exchange, routing_key, properties, headers = {} } = message;
  const stored = moment(time_ms);
  return (
    <>
      <Body message={message} />
      <Pairs title="Properties" of={{ id, stored, key, exchange: exchange || undefined, routing_key, ...properties }} />
      <Pairs title="Headers" of={headers} />
    </>
  );
}

export function Inspector(of: { namespace: string; topic: string; message: string }): VNode {
  const { namespace, topic, message } = of;
  const panel = useRef<HTMLElement>(null);
  const { data, error } = usePoll(
    () => api.get("/v1/topics/{topic}/messages/{message}/trace", { namespace, topic, message, max_body: BODY_MAX }),
    [],
  );
  // It stays readable after a consumer has taken it.
  const content = useRef(data?.message);
  content.current ??= data?.message;
  useLayoutEffect(() => panel.current?.scrollIntoView({ block: "nearest" }), []);
  return (
    <aside class="card inspector" ref={panel} aria-label="Message">
      <header>
        <h2>Message {data?.offset ?? message}</h2>
        {data && !data.stored && <Badge>no longer stored</Badge>}
        <a class="button quiet" href={amended({ message: undefined })} aria-label="Close the message">
          <Icon name="close" />
        </a>
      </header>
      <Problem error={error} />
      {data && <Trace standings={data.subscriptions} />}
      {content.current && <Content message={content.current} />}
    </aside>
  );
}
