// Three nodes, seen through a follower, while the other two are paused in turn.
import { given } from "../browser.js";
import { atDashboard, becomes, call, link, region, rows, stat } from "./dashboard.js";

const { leader, seen_through, other } = given;

await atDashboard("", async (page) => {
  await page.getByText("No topics yet").waitFor();
  await call("POST", "/v1/topics/jobs/messages?format=lines", "job\n".repeat(7));
  await page.getByText("7 in all").waitFor();

  await link(page, "Cluster").click();
  const roles = async () => (await rows(region(page, "Nodes"), "Role", "Node")).sort();
  const followers = [`follower | ${seen_through.id}`, `follower | ${other.id}`].sort();
  await becomes(roles, [...followers, `leader | ${leader.id}`]);
  await becomes(() => page.locator(".label").allTextContents(), ["in step", "in step"]);

  process.kill(other.pid, "SIGSTOP");
  await call("POST", "/v1/topics/jobs/messages", "one more");
  await becomes(() => stat(page, "Voters up"), "2 of 3");
  const lags = async () => (await rows(region(page, "Nodes"), "Node", "Role", "Batches behind")).join("\n");
  await becomes(lags, new RegExp(`${other.id} \\| down \\| [1-9]`));

  process.kill(leader.pid, "SIGSTOP");
  await becomes(() => stat(page, "Leader"), "None");
  await page.reload();
  await page.getByText("There is no leader").waitFor();
});
