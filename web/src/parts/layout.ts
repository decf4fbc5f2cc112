// Lays a graph out from left to right. Between two columns of nodes lies a lane for labels, and an edge has a slot
// of its own in each lane and column that it crosses. So nothing overlaps, and no line passes behind a node.

export const NODE_HEIGHT = 54;
const LABEL_HEIGHT = 22;
const GAP = 12;
const SWEEPS = 12;
const FOLLOWED_MAX = 7; // So that a node with many edges stays near the top, in view.

export interface Slot {
  /** Twice the column, for a node. */
  lane: number;
  height: number;
  /** Of its middle. */
  y: number;
  left: Slot[];
  right: Slot[];
}

export interface Layout<Node, Edge> {
  lanes: number;
  height: number;
  nodes: { node: Node; slot: Slot }[];
  /** `slots` runs from one node to the other, both included. */
  edges: { edge: Edge; slots: Slot[]; label: Slot }[];
}

function meanY(slots: Slot[]): number {
  const followed = slots
    .map(({ y }) => y)
    .sort((a, b) => a - b)
    .slice(0, FOLLOWED_MAX);
  return followed.reduce((sum, y) => sum + y, 0) / followed.length;
}

/** Moves each slot as near to its `y` as it can be while the lane keeps its order: those that collide move as one. */
function spread(lane: Slot[]): void {
  const runs: { top: number; height: number; slots: Slot[] }[] = [];
  for (const slot of lane) {
    let run = { top: slot.y - slot.height / 2, height: slot.height + GAP, slots: [slot] };
    for (let above; (above = runs.at(-1)) && above.top + above.height > run.top; runs.pop()) {
      const slots = [...above.slots, ...run.slots];
      const top = (above.top * above.slots.length + (run.top - above.height) * run.slots.length) / slots.length;
      run = { top, height: above.height + run.height, slots };
    }
    runs.push(run);
  }
  for (const run of runs) {
    for (const slot of run.slots) {
      slot.y = run.top + slot.height / 2;
      run.top += slot.height + GAP;
    }
  }
}

/** Draws each slot towards its neighbours on one side. */
function sweep(lanes: Slot[][], side: "left" | "right"): void {
  for (const lane of lanes) {
    for (const slot of lane) if (slot[side].length > 0) slot.y = meanY(slot[side]);
    spread(lane.sort((a, b) => a.y - b.y));
  }
}

/** An edge to or from no node is left out. */
export function layOut<Node extends { id: string; column: number }, Edge extends { from: string; to: string }>(
  nodes: Node[],
  edges: Edge[],
): Layout<Node, Edge> {
  const slots: Slot[] = [];
  function addSlot(lane: number, height: number): Slot {
    const slot = { lane, height, y: 0, left: [], right: [] };
    slots.push(slot);
    return slot;
  }
  function join(a: Slot, b: Slot): Slot {
    const [left, right] = a.lane < b.lane ? [a, b] : [b, a];
    left.right.push(right);
    right.left.push(left);
    return b;
  }

  const placed = new Map(nodes.map((node) => [node.id, { node, slot: addSlot(2 * node.column, NODE_HEIGHT) }]));
  const routed = edges.flatMap((edge) => {
    const [from, to] = [placed.get(edge.from)?.slot, placed.get(edge.to)?.slot];
    if (!from || !to) return [];
    const step = to.lane < from.lane ? -1 : 1;
    const label = join(from, addSlot(from.lane + step, LABEL_HEIGHT));
    const path = [from, label];
    let last = label;
    while (Math.abs(to.lane - last.lane) > 1) path.push((last = join(last, addSlot(last.lane + step, LABEL_HEIGHT))));
    return [{ edge, slots: [...path, join(last, to)], label }];
  });

  const laneCount = 1 + Math.max(0, ...slots.map((slot) => slot.lane));
  const lanes = Array.from({ length: laneCount }, (_, lane) => slots.filter((slot) => slot.lane === lane));
  sweep(lanes, "left");
  for (let i = 0; i < SWEEPS; i++) {
    sweep([...lanes].reverse(), "right");
    sweep(lanes, "left");
  }
  sweep([...lanes].reverse(), "right");
  const top = Math.min(...slots.map((slot) => slot.y - slot.height / 2));
  for (const slot of slots) slot.y -= top;
  const height = Math.max(0, ...slots.map((slot) => slot.y + slot.height / 2));
  return { lanes: laneCount, height, nodes: [...placed.values()], edges: routed };
}
