import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { api } from "../api/client";
import { usePoll, useSettled } from "../api/polling";
import { Choice, Field, Notice } from "../parts/basics";
import { Dialog } from "../parts/dialog";
import { messageLink, type Place } from "../place";
import { parseHeaders } from "./headers";

const targets = { topic: "Topic", exchange: "Exchange", channel: "Channel" };

interface Draft {
  target: keyof typeof targets;
  name: string;
  key: string;
  headers: string;
  body: string;
}

async function publish(
  namespace: string,
  { target, name, key, headers, body }: Draft,
  onLeave: () => void,
): Promise<VNode> {
  const keyed = key && `"${target === "exchange" ? "routing_key" : "key"}":${JSON.stringify(key)},`;
  const message = `{${keyed}"headers":${parseHeaders(headers)},"body":${JSON.stringify(body)}}`;
  const given = { namespace, format: "json" } as const;
  if (target === "topic") {
    const { last_offset } = await api.post("/v1/topics/{topic}/messages", { ...given, topic: name }, message);
    return (
      <Notice tone="good">
        Published to {name}.{" "}
        {last_offset !== undefined && (
          <a href={messageLink(name, last_offset)} onClick={onLeave}>
            Trace message {last_offset}
          </a>
        )}
      </Notice>
    );
  }
  const { unroutable } = await (target === "exchange"
    ? api.post("/v1/exchanges/{exchange}/messages", { ...given, exchange: name }, message)
    : api.post("/v1/channels/{channel}/messages", { ...given, channel: name }, message));
  return unroutable ? (
    <Notice tone="warn">It reached nobody.</Notice>
  ) : (
    <Notice tone="good">Published to {name}.</Notice>
  );
}

async function suggest(namespace: string, target: Draft["target"], search: string): Promise<string[]> {
  if (target === "channel") return [];
  const given = { namespace, search, limit: 10 };
  const { items } = await (target === "topic" ? api.get("/v1/topics", given) : api.get("/v1/exchanges", given));
  return items.filter((item) => !("database" in item)).map(({ name }) => name);
}

/** It starts out aimed at whatever the page shows. */
export function Publish({ place: { namespace, query }, onClose }: { place: Place; onClose: () => void }): VNode {
  const [draft, setDraft] = useState<Draft>({
    target: query.exchange ? "exchange" : "topic",
    name: query.exchange ?? query.topic ?? "",
    key: query.key ?? "",
    headers: query.headers ?? "",
    body: "",
  });
  const search = useSettled(draft.name);
  const names = usePoll(() => suggest(namespace, draft.target, search), [draft.target, search], Infinity);
  const bound = (name: keyof Draft) => ({
    value: draft[name],
    spellcheck: false,
    autocapitalize: "none" as const,
    onInput: ({ currentTarget: { value } }: { currentTarget: { value: string } }) =>
      setDraft((before) => ({ ...before, [name]: value })),
  });
  return (
    <Dialog
      title="Publish a test message"
      verb="Publish"
      act={() => publish(namespace, draft, onClose)}
      onClose={onClose}
    >
      <Choice
        label="Publish to"
        options={targets}
        value={draft.target}
        onChange={(target) => setDraft({ ...draft, target })}
      />
      <div class="fields">
        <Field label={`${targets[draft.target]} name`}>
          <input required list="names" autocomplete="off" autofocus={!draft.name} {...bound("name")} />
        </Field>
        <Field label={draft.target === "exchange" ? "Routing key" : "Key"}>
          <input {...bound("key")} />
        </Field>
      </div>
      <datalist id="names">
        {names.data?.map((name) => (
          <option value={name} />
        ))}
      </datalist>
      <Field label="Headers">
        <input class="code" placeholder="name: value; name: value" {...bound("headers")} />
      </Field>
      <Field label="Body">
        <textarea class="code" rows={6} autofocus={!!draft.name} {...bound("body")} />
      </Field>
    </Dialog>
  );
}
