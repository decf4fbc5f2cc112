// The pages, by their names in the URL.
import type { FunctionComponent } from "preact";
import type { Schema } from "../api/client";
import type { IconName } from "../parts/icon";
import { Cluster } from "./cluster";
import { Connections } from "./connections";
import { DeadLetters } from "./dead-letters";
import { Links } from "./links";
import { Overview } from "./overview";
import type { PageProps } from "./page";
import { Routing } from "./routing";
import { Topic } from "./topic";
import { Topics } from "./topics";

export interface Section {
  title: string;
  icon: IconName;
  /** The menu leads to the first. */
  pages: Record<string, FunctionComponent<PageProps>>;
  isShown?: (status: Schema<"Status">) => boolean;
}

const sections: Section[] = [
  { title: "Overview", icon: "pulse", pages: { "": Overview } },
  { title: "Topics", icon: "topic", pages: { topics: Topics, topic: Topic } },
  { title: "Routing", icon: "exchange", pages: { routing: Routing } },
  { title: "Dead letters", icon: "dead", pages: { "dead-letters": DeadLetters } },
  { title: "Connections", icon: "plug", pages: { connections: Connections } },
  { title: "Links", icon: "channel", pages: { links: Links } },
  { title: "Cluster", icon: "server", pages: { cluster: Cluster }, isShown: ({ role }) => role !== "single" },
];

export function sectionsFor(status?: Schema<"Status">): Section[] {
  return sections.filter(({ isShown }) => !isShown || (status && isShown(status)));
}
