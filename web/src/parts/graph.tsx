// Draws any directed graph, given a column for each node. It suits up to a few hundred nodes.
import type { VNode } from "preact";
import { useRef } from "preact/hooks";
import { Name, type Tone, useWidth } from "./basics";
import { Icon, type IconName } from "./icon";
import { layOut, type Slot } from "./layout";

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

// At a scale of 1. The drawing scales with the room, within bounds, and then scrolls.
const WIDTH = { node: 180, labels: 170, gap: 50 };
const SCALE = { least: 0.8, most: 1.3 };
const BEND = 0.2; // The share of a lane, at each end, in which lines change height.
const ARROW = 7;

type Span = (slot: Slot) => { left: number; right: number };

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
  const layout = layOut(nodes, edges);
  const labelled = new Set(layout.edges.filter(({ edge }) => edge.label).map((routed) => routed.label.lane));
  const widths = Array.from({ length: layout.lanes }, (_, lane) =>
    lane % 2 === 0 ? WIDTH.node : labelled.has(lane) ? WIDTH.labels : WIDTH.gap,
  );
  const before = (lane: number): number => widths.slice(0, lane).reduce((sum, width) => sum + width, 0);
  const scale = Math.min(Math.max(room / before(layout.lanes), SCALE.least), SCALE.most);
  const span: Span = ({ lane }) => {
    const [left, right] = [scale * before(lane), scale * before(lane + 1)];
    const inset = lane % 2 === 0 ? 0 : (right - left) * (labelled.has(lane) ? BEND : 0.5);
    return { left: left + inset, right: right - inset };
  };
  const box = (slot: Slot): Record<string, string> => ({
    left: `${span(slot).left}px`,
    width: `${span(slot).right - span(slot).left}px`,
    top: `${slot.y - slot.height / 2}px`,
    height: `${slot.height}px`,
  });
  const state = ({ lit }: { lit?: boolean }): string => (lit ? "lit" : dims ? "dim" : "");
  const litLast = [...layout.edges].sort((a, b) => Number(a.edge.lit ?? false) - Number(b.edge.lit ?? false));
  const size = { width: `${Math.floor(scale * before(layout.lanes))}px`, height: `${layout.height}px` };

  return (
    <div class="graph" ref={frame} role="group" aria-label={label} tabIndex={0}>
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
