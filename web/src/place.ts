// Where the user is. It is all in the URL's fragment, as in #/topic?topic=orders, so any view can be linked to.
import { useEffect, useState } from "preact/hooks";

export type Query = Record<string, string | undefined>;

export interface Place {
  page: string;
  namespace: string;
  query: Query;
}

function here(): Place {
  const [, page = "", search] = /^#\/([^?]*)(.*)$/.exec(location.hash) ?? [];
  const query: Query = Object.fromEntries(new URLSearchParams(search));
  return { page, namespace: query.namespace ?? "default", query };
}

export function usePlace(): Place {
  const [place, setPlace] = useState(here);
  useEffect(() => {
    const update = (): void => setPlace(here());
    update();
    addEventListener("hashchange", update);
    return () => removeEventListener("hashchange", update);
  }, []);
  return place;
}

/** It stays in this namespace unless `query` names another. */
export function link(page: string, query: Query = {}): string {
  const search = new URLSearchParams();
  for (const [name, value] of Object.entries({ namespace: here().query.namespace, ...query })) {
    if (value !== undefined) search.set(name, value);
  }
  return `#/${page}?${search.toString()}`.replace(/\?$/, "");
}

/** A link to this page, with `changes`. */
export function amended(changes: Query): string {
  const { page, query } = here();
  return link(page, { ...query, ...changes });
}

/** Goes there with no step for the Back button. */
export function amend(changes: Query): void {
  history.replaceState(null, "", amended(changes));
  dispatchEvent(new Event("hashchange"));
}

export const topicLink = (topic: string): string => link("topic", { topic });
export const messageLink = (topic: string, offset: number): string =>
  link("topic", { topic, tab: "messages", message: String(offset) });
