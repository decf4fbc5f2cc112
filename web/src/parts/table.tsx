import type { ComponentChildren, TargetedKeyboardEvent, VNode } from "preact";
import type { Paged } from "../api/polling";
import { count } from "../format";
import { Problem } from "./basics";

export interface Column<T> {
  title: string;
  cell: (row: T) => ComponentChildren;
  /** Classes: "wide" takes the spare room, "number" is set right, and "minor" goes when room is short. */
  look?: string;
  /** Makes the title a button. */
  sort?: () => void;
  sorted?: "ascending" | "descending";
}

interface TableProps<T> {
  columns: Column<T>[];
  /** Undefined while they load. */
  rows?: T[];
  empty?: ComponentChildren;
  keyOf?: (row: T) => string | number;
  isCurrent?: (row: T) => boolean;
}

function moveBetweenRows(event: TargetedKeyboardEvent<HTMLElement>): void {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const row = (event.target as HTMLElement).closest("tr");
  if (!step || !row) return;
  event.preventDefault();
  event.currentTarget.children[row.sectionRowIndex + step]?.querySelector("a")?.focus();
}

export function Table<T>({ columns, rows, empty, keyOf, isCurrent }: TableProps<T>): VNode {
  if (!rows) return <div class="loading" />;
  if (rows.length === 0) return typeof empty === "string" ? <p class="none">{empty}</p> : <>{empty}</>;
  return (
    <div class="table">
      <table>
        <thead>
          <tr>
            {columns.map(({ title, look, sort, sorted }) => (
              <th class={look} aria-sort={sorted}>
                {sort ? <button onClick={sort}>{title}</button> : title}
              </th>
            ))}
          </tr>
        </thead>
        <tbody onKeyDown={moveBetweenRows}>
          {rows.map((row, i) => (
            <tr key={keyOf?.(row) ?? i} aria-current={isCurrent?.(row)}>
              {columns.map(({ cell, look }) => (
                <td class={look}>{cell(row)}</td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

export function Pager<T>({ pages: { data, skipped, back, forward } }: { pages: Paged<T> }): VNode | null {
  if (!data || !(back ?? forward)) return null;
  return (
    <footer class="pager">
      <span>
        {count(skipped + 1)}–{count(skipped + data.items.length)}
        {data.total !== undefined && ` of ${count(data.total)}`}
      </span>
      <button aria-disabled={!back} onClick={back}>
        Previous
      </button>
      <button aria-disabled={!forward} onClick={forward}>
        Next
      </button>
    </footer>
  );
}

export function PagedTable<T>({ pages, ...table }: Omit<TableProps<T>, "rows"> & { pages: Paged<T> }): VNode {
  return (
    <>
      <Problem error={pages.error} />
      <Table {...table} rows={pages.data?.items} />
      <Pager pages={pages} />
    </>
  );
}
