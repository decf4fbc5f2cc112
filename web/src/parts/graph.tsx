// Draws any directed graph, given a column for each node. It suits up to a few hundred nodes.
import type { VNode } from "preact";
import { useRef } from "preact/hooks";
import { Name, type Tone, useWidth } from "./basics";
import { Icon, type IconName } from "./icon";
import { layOut, type Layout, type Slot } from "./layout";

export interface GraphNode {
  id: string;
  /** From 0, on the left. */
  column: number;
  icon: IconName;
  title: string;
  detail: string;
  tone?: Tone;
  href?: string;
  lit?: boolean;
}

export interface GraphEdge {
  from: string;
  to: string;
  label?: string;
  dashed?: boolean;
  lit?: boolean;
}

interface GraphProps {
  label: string;
  nodes: GraphNode[];
  edges: GraphEdge[];
  /** Whether what is not lit fades. */
  dims?: boolean;
}

// In pixels. Gaps take up the spare room, within bounds. What still does not fit scrolls.
const NODE = { letter: 7.5, padding: 62, least: 172, most: 280, compact: 100 };
const GAP = { least: 36, most: 150 };
const LABEL = { letter: 7, padding: 18, most: 190 };
const COMPACT_BELOW = 520;
const ARROW = 7;

type Span = (slot: Slot) => { left: number; right: number };

/** Where each lane's slots begin and end. */
function measure(layout: Layout<GraphNode, GraphEdge>, room: number): { width: number; span: Span } {
  const widths = new Array<number>(layout.lanes).fill(0);
  const widen = ({ lane }: Slot, width: number): number => (widths[lane] = Math.max(widths[lane] ?? 0, width));
  const nodeMost = Math.min(room / layout.lanes, NODE.most);
  for (const { node, slot } of layout.nodes) {
    const wanted = Math.min(node.title.length * NODE.letter + NODE.padding, nodeMost);
    widen(slot, room < COMPACT_BELOW ? NODE.compact : Math.max(Math.floor(wanted), NODE.least));
  }
  for (const { edge, label } of layout.edges) {
    if (edge.label) widen(label, Math.min(edge.label.length * LABEL.letter + LABEL.padding, LABEL.most));
  }
  const sum = (end: number): number => widths.slice(0, end).reduce((total, width) => total + width, 0);
  const gaps = Math.floor(layout.lanes / 2);
  const gap = Math.min(Math.max(Math.floor((room - sum(layout.lanes)) / (gaps || 1)), GAP.least), GAP.most);
  function span({ lane }: Slot): ReturnType<Span> {
    const left = sum(lane) + gap * (Math.floor(lane / 2) + (lane % 2) * 0.7); // Most bending is done as lines fan out.
    return { left, right: left + (widths[lane] ?? 0) };
  }
  return { width: sum(layout.lanes) + gaps * gap, span };
}

/** For a phone, which has no room for what is dim. */
function onlyLit(nodes: GraphNode[]): GraphNode[] {
  const lit = nodes.filter((node) => node.lit);
  const columns = [...new Set(lit.map(({ column }) => column))].sort((a, b) => a - b);
  return lit.map((node) => ({ ...node, column: columns.indexOf(node.column) }));
}

/** Level through each slot, and curved from one to the next. */
function line(slots: Slot[], span: Span): { path: string; arrow: string } {
  let path = "";
  let arrow = "";
  for (const [i, to] of slots.entries()) {
    const from = slots[i - 1];
    if (!from) continue;
    const goesRight = to.lane > from.lane;
    const [x0, x1] = goesRight ? [span(from).right, span(to).left] : [span(from).left, span(to).right];
    const base = x1 + (goesRight ? -ARROW : ARROW);
    const middle = (x0 + base) / 2;
    path += `${path ? "L" : "M"}${x0} ${from.y}C${middle} ${from.y} ${middle} ${to.y} ${base} ${to.y}`;
    arrow = `M${x1} ${to.y}L${base} ${to.y - 4}v8z`;
  }
  return { path, arrow };
}

export function Graph({ label, nodes, edges, dims }: GraphProps): VNode {
  const frame = useRef<HTMLDivElement>(null);
  const room = useWidth(frame);
  const isCompact = room < COMPACT_BELOW;
  const layout = layOut(isCompact && dims ? onlyLit(nodes) : nodes, edges);
  const { width, span } = measure(layout, room);
  const box = (slot: Slot): Record<string, string> => ({
    left: `${span(slot).left}px`,
    width: `${span(slot).right - span(slot).left}px`,
    top: `${slot.y - slot.height / 2}px`,
    height: `${slot.height}px`,
  });
  const state = ({ lit }: { lit?: boolean }): string => (lit ? "lit" : dims ? "dim" : "");
  const litLast = [...layout.edges].sort((a, b) => Number(a.edge.lit ?? false) - Number(b.edge.lit ?? false));
  const size = { width: `${width}px`, height: `${layout.height}px` };

  return (
    <div class={`graph ${isCompact ? "compact" : ""}`} ref={frame} role="group" aria-label={label} tabIndex={0}>
      <div style={size}>
        <svg aria-hidden="true">
          {litLast.map(({ edge, slots }) => {
            const { path, arrow } = line(slots, span);
            return (
              <g class={`edge ${state(edge)} ${edge.dashed ? "dashed" : ""}`}>
                <path d={path} />
                <path d={arrow} class="arrow" />
              </g>
            );
          })}
        </svg>
        {layout.edges.map(
          ({ edge, label: slot }) =>
            edge.label && (
              <div class={`label ${state(edge)}`} style={box(slot)}>
                <Name text={edge.label} />
              </div>
            ),
        )}
        {layout.nodes.map(({ node, slot }) => (
          <div key={node.id} class={`node ${node.tone ?? "plain"} ${state(node)}`} style={box(slot)}>
            <Icon name={node.icon} />
            <Name text={node.title} href={node.href} />
            <small title={node.detail}>{node.detail}</small>
          </div>
        ))}
      </div>
    </div>
  );
}
