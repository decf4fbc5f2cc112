import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import type { Reading } from "../api/history";
import { brief, timeOfDay } from "../format";
import { Card, useWidth } from "./basics";

export interface Series {
  label: string;
  /** The name of a colour in theme.css. */
  colour: "teal" | "violet" | "amber" | "rose" | "blue";
  /** One for each reading. */
  values: (number | null)[];
}

interface ChartProps {
  title: string;
  history: Reading<unknown>[];
  series: Series[];
  format: (value: number) => string;
}

const HEIGHT = 200;
const SPAN_LEAST_S = 20;

// Looked up at each drawing, since the theme may change.
const themed = (name: string): string => getComputedStyle(document.body).getPropertyValue(`--${name}`);

function fade({ ctx, bbox }: uPlot, colour: string): CanvasGradient {
  const gradient = ctx.createLinearGradient(0, bbox.top, 0, bbox.top + bbox.height);
  gradient.addColorStop(0, `${themed(colour)}38`);
  gradient.addColorStop(1, `${themed(colour)}00`);
  return gradient;
}

function options(series: Series[], onPoint: (index?: number) => void): uPlot.Options {
  const font = `11px ${themed("sans")}`;
  const axis: uPlot.Axis = { font, stroke: () => themed("muted"), ticks: { show: false } };
  return {
    width: 0,
    height: HEIGHT,
    padding: [10, 30, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false } },
    hooks: { setCursor: [(plot) => onPoint(plot.cursor.idx ?? undefined)] },
    scales: {
      x: { range: ({ data: [times] }) => spanOf(times[0] ?? 0, times[times.length - 1] ?? 0) },
      y: { range: (_, __, most) => [0, Math.max(most * 1.15, 4)] },
    },
    axes: [
      { ...axis, size: 30, space: 90, grid: { show: false }, values: (_, at) => at.map((s) => timeOfDay(1000 * s)) },
      { ...axis, size: 52, grid: { stroke: () => themed("line"), width: 1 }, values: (_, at) => at.map(brief) },
    ],
    series: [
      {},
      ...series.map(({ colour }, i): uPlot.Series => {
        const fill = i === 0 ? (plot: uPlot) => fade(plot, colour) : undefined;
        return { stroke: () => themed(colour), fill, width: 2, points: { show: false }, paths: uPlot.paths.spline?.() };
      }),
    ],
  };
}

const spanOf = (first: number, last: number): [number, number] => [Math.min(first, last - SPAN_LEAST_S), last];

/** The legend gives the values under the pointer, or else the latest. */
export function Chart({ title, history, series, format }: ChartProps): VNode {
  const frame = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot | null>(null);
  const width = useWidth(frame);
  const [pointed, setPointed] = useState<number | undefined>(undefined);
  const isReady = width > 0 && history.length > 0;

  useEffect(() => {
    const theme = matchMedia("(prefers-color-scheme: dark)");
    theme.onchange = () => plot.current?.redraw();
    return () => {
      theme.onchange = null;
      plot.current?.destroy();
    };
  }, []);
  useEffect(() => {
    if (!isReady || !frame.current) return;
    const data: uPlot.AlignedData = [history.map(({ ms }) => ms / 1000), ...series.map(({ values }) => values)];
    plot.current ??= new uPlot({ ...options(series, setPointed), width }, data, frame.current);
    plot.current.setSize({ width, height: HEIGHT });
    plot.current.setData(data);
  }, [history, width]);

  const legend = series.map(({ label, colour, values }) => {
    const value = values.at(pointed ?? -1) ?? null;
    return (
      <li style={{ "--colour": `var(--${colour})` }}>
        {label} <b>{value === null ? "–" : format(value)}</b>
      </li>
    );
  });
  return (
    <Card title={title} aside={<ul class="legend">{legend}</ul>}>
      <div class="chart" ref={frame} style={{ height: `${HEIGHT}px` }} aria-hidden="true" />
    </Card>
  );
}
