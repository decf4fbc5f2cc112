// The small pieces that pages are made of.
import type { ComponentChildren, RefObject, VNode } from "preact";
import { useEffect, useLayoutEffect, useState } from "preact/hooks";
import { count, sentence } from "../format";
import { Icon, type IconName } from "./icon";

export type Tone = "plain" | "good" | "info" | "warn" | "bad";

interface Parent {
  children?: ComponentChildren;
}

/** The top of a page. Its children are the page's actions. */
export function Heading({ title, about, children }: Parent & { title: string; about?: ComponentChildren }): VNode {
  useEffect(() => void (document.title = `${title} · weir`), [title]);
  return (
    <header class="heading">
      <div>
        <h1>{title}</h1>
        <p>{about}</p>
      </div>
      <div class="actions">{children}</div>
    </header>
  );
}

export function Card({ title, aside, children }: Parent & { title: string; aside?: ComponentChildren }): VNode {
  return (
    <section class="card" aria-label={title}>
      <header>
        <h2>{title}</h2>
        {aside}
      </header>
      {children}
    </section>
  );
}

interface StatProps extends Parent {
  label: string;
  value: string;
  unit?: string;
  tone?: Tone;
}

export function Stat({ label, value, unit, tone = "plain", children }: StatProps): VNode {
  return (
    <div class={`stat ${tone}`} role="group" aria-label={label}>
      <span>{label}</span>
      <strong>
        {value}
        {unit && <small>{unit}</small>}
      </strong>
      <span>{children}</span>
    </div>
  );
}

export function Badge({ tone = "plain", children }: Parent & { tone?: Tone }): VNode {
  return <span class={`badge ${tone}`}>{children}</span>;
}

/** Someone's own text, cut to one line. */
export function Name({ text, href }: { text: string; href?: string }): VNode {
  const Tag = href ? "a" : "span";
  return (
    <Tag class="name" href={href} title={text}>
      {text}
    </Tag>
  );
}

/** A zero is faint, so that the others stand out. */
export function Count({ of, format = count }: { of: number; format?: (number: number) => string }): VNode {
  return <span class={of ? undefined : "faint"}>{format(of)}</span>;
}

export function Meter({ share, tone = "info" }: { share: number; tone?: Tone }): VNode {
  return (
    <span class={`meter ${tone}`} aria-hidden="true">
      <span style={{ width: `${100 * Math.min(share || 0, 1)}%` }} />
    </span>
  );
}

/** Pairs with no value are left out. */
export function Facts({ of }: { of: [string, ComponentChildren][] }): VNode {
  return (
    <dl class="facts">
      {of.flatMap(([name, value]) => (value === undefined ? [] : [<dt>{name}</dt>, <dd>{value}</dd>]))}
    </dl>
  );
}

export function Notice({ tone, children }: Parent & { tone: Tone }): VNode {
  return (
    <p class={`notice ${tone}`} role={tone === "bad" ? "alert" : "status"}>
      {children}
    </p>
  );
}

export function Problem({ error }: { error?: Error }): VNode | null {
  return error ? <Notice tone="bad">{sentence(error.message)}</Notice> : null;
}

export function Empty({ icon, title, children }: Parent & { icon: IconName; title: string }): VNode {
  return (
    <div class="empty">
      <Icon name={icon} />
      <strong>{title}</strong>
      <p>{children}</p>
    </div>
  );
}

export function Field({ label, children }: Parent & { label: string }): VNode {
  return (
    <label class="field">
      <span>{label}</span>
      {children}
    </label>
  );
}

interface ChoiceProps<T> {
  label: string;
  options: Record<T & string, string>;
  value: T;
  onChange: (value: T) => void;
}

export function Choice<T extends string>({ label, options, value, onChange }: ChoiceProps<T>): VNode {
  return (
    <div class="choice" role="radiogroup" aria-label={label}>
      {(Object.keys(options) as T[]).map((option) => (
        <label key={option}>
          <input type="radio" name={label} checked={option === value} onChange={() => onChange(option)} />
          {options[option]}
        </label>
      ))}
    </div>
  );
}

export function useWidth(element: RefObject<HTMLElement | null>): number {
  const [width, setWidth] = useState(0);
  useLayoutEffect(() => {
    const observer = new ResizeObserver(([entry]) => setWidth(Math.floor(entry?.contentRect.width ?? 0)));
    if (element.current) observer.observe(element.current);
    return () => observer.disconnect();
  }, []);
  return width;
}
