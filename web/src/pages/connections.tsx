import type { VNode } from "preact";
import { api } from "../api/client";
import { usePages } from "../api/polling";
import { bytes, plural } from "../format";
import { Badge, Count, Heading, Name } from "../parts/basics";
import { PagedTable } from "../parts/table";

const tones = { open: "good", blocked: "warn", closing: "plain" } as const;

export function Connections(): VNode {
  const pages = usePages((cursor) => api.get("/v1/connections", { cursor, limit: 50 }), []);
  return (
    <>
      <Heading
        title="Connections"
        about={pages.data && `${plural(pages.data.total ?? 0, "connection")}, this page's among them`}
      />
      <div class="card">
        <PagedTable
          pages={pages}
          columns={[
            { title: "Address", look: "wide code", cell: ({ address }) => <Name text={address} /> },
            { title: "Protocol", cell: ({ protocol }) => <Badge tone="info">{protocol}</Badge> },
            { title: "State", cell: ({ state }) => <Badge tone={tones[state]}>{state}</Badge> },
            {
              title: "Received",
              look: "number minor",
              cell: (row) => <Count of={row.received_bytes} format={bytes} />,
            },
            { title: "Sent", look: "number minor", cell: (row) => <Count of={row.sent_bytes} format={bytes} /> },
            { title: "Unsent", look: "number minor", cell: (row) => <Count of={row.unsent_bytes} format={bytes} /> },
          ]}
        />
      </div>
    </>
  );
}
