import type { VNode } from "preact";

// Strokes on a grid of 20 by 20.
const paths = {
  pulse: "M2 10h3.5L8 4l4 12 2.5-6H18",
  topic: "M3 5h14M3 10h14M3 15h9",
  exchange: "M2 10h5c3 0 3-5 6-5h4M7 10c3 0 3 5 6 5h4M15 2.5L17.5 5 15 7.5M15 12.5l2.5 2.5-2.5 2.5",
  dead: "M10 3l7.5 13.5h-15zM10 8.5v3.5M10 14.2v.1",
  plug: "M7 2.5V6M13 2.5V6M4.5 6h11v3a5.5 5.5 0 01-11 0zM10 14.5v3",
  server: "M3 3.5h14v5.5H3zM3 11h14v5.5H3zM6 6.2h.1M6 13.8h.1",
  consumer: "M10 3v8M6.5 8l3.5 3.5L13.5 8M3.5 12.5v4h13v-4",
  channel: "M10 10h.1M7 7a4.2 4.2 0 000 6M13 7a4.2 4.2 0 010 6M4.5 4.5a7.8 7.8 0 000 11M15.5 4.5a7.8 7.8 0 010 11",
  send: "M17.5 2.5l-5 15-3.5-6.5-6.5-3.5zM17.5 2.5L9 11",
  search: "M9 3.5a5.5 5.5 0 100 11 5.5 5.5 0 000-11zM13 13l4 4",
  redo: "M3.5 3.5v4h4M3.8 7.5A6.8 6.8 0 113.5 12",
  close: "M5 5l10 10M15 5L5 15",
  lock: "M4.5 9h11v8h-11zM7 9V6a3 3 0 016 0v3",
};

export type IconName = keyof typeof paths;

export function Icon({ name }: { name: IconName }): VNode {
  return (
    <svg class="icon" viewBox="0 0 20 20" aria-hidden="true">
      <path d={paths[name]} />
    </svg>
  );
}
