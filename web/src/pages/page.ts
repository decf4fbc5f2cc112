import type { Schema } from "../api/client";
import type { Reading } from "../api/history";
import type { Place } from "../place";

/** What every page is given. The histories go on while the user moves between pages. */
export interface PageProps extends Place {
  status: Schema<"Status">;
  statuses: Reading<Schema<"Status">>[];
  /** Of this namespace. */
  summary?: Schema<"Summary">;
  summaries: Reading<Schema<"Summary">>[];
}
