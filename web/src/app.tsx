// The frame around every page: the menu, the keys, and what is wrong with the broker as a whole.
import type { VNode } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { api, ApiError, type Schema } from "./api/client";
import { useHistory } from "./api/history";
import { usePoll } from "./api/polling";
import { sentence } from "./format";
import type { PageProps } from "./pages/page";
import { type Section, sectionsFor } from "./pages/pages";
import { Publish } from "./pages/publish";
import { Badge, Empty, Field, Notice, Problem } from "./parts/basics";
import { Toasts } from "./parts/dialog";
import { Icon } from "./parts/icon";
import { link, usePlace } from "./place";

const linkTo = (section: Section): string => link(Object.keys(section.pages)[0] ?? "");

function Namespaces({ current }: { current: string }): VNode | null {
  const { data } = usePoll(() => api.get("/v1/namespaces", { limit: 1000 }), [], 10_000);
  const names = new Set([...(data?.items.map(({ name }) => name) ?? []), current]);
  if (names.size < 2) return null;
  return (
    <Field label="Namespace">
      <select
        value={current}
        onChange={(event) => (location.hash = link("", { namespace: event.currentTarget.value }))}
      >
        {[...names].map((name) => (
          <option value={name}>{name}</option>
        ))}
      </select>
    </Field>
  );
}

function Warnings({ status }: { status: Schema<"Status"> }): VNode {
  return (
    <>
      {status.disk.low && <Notice tone="bad">The disk is nearly full, so producers are held back.</Notice>}
      {status.memory.full && <Notice tone="bad">Memory is at its limit, so producers are held back.</Notice>}
    </>
  );
}

function Page({ section, ...props }: Omit<PageProps, "summary" | "summaries"> & { section?: Section }): VNode {
  const { namespace, page } = props;
  const summary = usePoll(() => api.get("/v1/summary", { namespace }), []);
  const summaries = useHistory(summary.data);
  const Shown = section?.pages[page];
  if (!Shown) return <Empty icon="search" title="There is no such page" />;
  return (
    <>
      {page === "" && <Problem error={summary.error} />}
      <Shown {...props} summary={summary.data} summaries={summaries} />
    </>
  );
}

function useKeys(actions: Record<string, () => void>): void {
  useLayoutEffect(() => {
    function onKey(event: KeyboardEvent): void {
      const isTyping = (event.target as Element).closest("input:not([type=radio]), textarea, select, dialog");
      const act = actions[event.key];
      if (!act || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      act();
    }
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  });
}

export function App(): VNode {
  const place = usePlace();
  const main = useRef<HTMLElement>(null);
  const [isPublishing, setPublishing] = useState(false);
  const [searches, setSearches] = useState(0);
  const { data: status, error } = usePoll(() => api.get("/v1/status", {}), []);
  const statuses = useHistory(status);
  const sections = sectionsFor(status);
  const section = sections.find(({ pages }) => Object.hasOwn(pages, place.page));
  const needsLogin = error instanceof ApiError && error.status === 401;

  // A page that is new starts at its top, for the keyboard and for screen readers too.
  useLayoutEffect(() => {
    scrollTo(0, 0);
    if (status) main.current?.focus({ preventScroll: true });
  }, [place.page, place.query.topic]);
  useEffect(() => {
    const search = searches > 0 && main.current?.querySelector<HTMLInputElement>("[type=search]");
    if (!search) return;
    search.focus();
    setSearches(0);
  }, [searches, place.page]);
  useKeys({
    ...Object.fromEntries(sections.map((each, i) => [i + 1, () => (location.hash = linkTo(each))])),
    p: () => setPublishing(true),
    "/": () => {
      if (!main.current?.querySelector("[type=search]")) location.hash = link("topics");
      setSearches(1);
    },
  });

  return (
    <>
      <button class="skip" onClick={() => main.current?.focus()}>
        Skip to the page
      </button>
      <aside class="side">
        <a class="brand" href={link("")}>
          <img src="icon.svg" alt="" />
          weir
        </a>
        <Namespaces current={place.namespace} />
        <nav>
          {sections.map((each, i) => (
            <a href={linkTo(each)} aria-current={each === section && "page"} aria-keyshortcuts={String(i + 1)}>
              <Icon name={each.icon} />
              {each.title}
              <kbd aria-hidden="true">{i + 1}</kbd>
            </a>
          ))}
        </nav>
        <button class="primary" aria-keyshortcuts="p" onClick={() => setPublishing(true)}>
          <Icon name="send" />
          Publish
          <kbd aria-hidden="true">P</kbd>
        </button>
        <footer>
          {error ? <Badge tone="bad">Offline</Badge> : status && <Badge tone="good">Live</Badge>}
          {status && `v${status.version}`}
        </footer>
      </aside>
      <main ref={main} tabIndex={-1} class={error && !needsLogin ? "stale" : undefined}>
        {needsLogin && <Empty icon="lock" title="This broker needs a login" />}
        {error && !needsLogin && (
          <div class="outage">
            <Notice tone="bad">{sentence(error.message)} What you see may be out of date. Trying again…</Notice>
          </div>
        )}
        {status && !needsLogin && (
          <>
            <Warnings status={status} />
            <Page key={place.namespace} {...place} section={section} status={status} statuses={statuses} />
          </>
        )}
      </main>
      {isPublishing && <Publish place={place} onClose={() => setPublishing(false)} />}
      <Toasts />
    </>
  );
}
