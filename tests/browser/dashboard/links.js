// A chain of three brokers, seen from one end, which also has a link that is down.
import { atDashboard, becomes, call, link, region, rows, stat } from "./dashboard.js";

await atDashboard("", async (page) => {
  await link(page, "Links").click();
  await becomes(() => stat(page, "Links up"), "1 of 2");
  await page.getByText("The link lost is down").waitFor();
  await page.getByText("2 hops away").waitFor();
  await page.getByText("<b>far</b>").waitFor();
  await call("POST", "/v1/channels/t/messages?format=lines", "x\n".repeat(3));
  const shown = async () => (await rows(region(page, "Links"), "Link", "State", "Sent")).sort();
  await becomes(shown, ["b | up | 3", "lost | down | 0"]);
});
