// A room is the channel chat.ROOM. weir sends each STOMP frame as one message, so a page needs no library.

/** @param {string} id */
const element = (id) => /** @type {HTMLInputElement} */ (document.getElementById(id));

const url = await (await fetch("broker")).text();
/** @type {WebSocket} */
let socket;

const room = () => /^#(\w+)$/.exec(location.hash)?.[1] ?? "lobby";

/**
 * @param {string} command
 * @param {Record<string, string>} headers
 */
function send(command, headers, body = "") {
  const lines = Object.entries(headers).map(([name, value]) => `${name}:${value}\n`);
  socket.send(`${command}\n${lines.join("")}\n${body}\0`);
}

/** @param {string} text */
function setStatus(text, canSend = false) {
  element("status").textContent = text;
  element("send").disabled = !canSend;
}

/** @param {string} body */
function show(body) {
  let said = { name: "someone", text: body };
  try {
    said = { ...said, ...JSON.parse(body) };
  } catch {
    // Plain text, as from `redis-cli publish chat.lobby hello`.
  }
  const line = element("lines").appendChild(document.createElement("li"));
  line.append(Object.assign(document.createElement("b"), { textContent: said.name }), ` ${said.text}`);
  line.scrollIntoView();
}

/** @param {MessageEvent} event */
function onFrame({ data }) {
  if (typeof data !== "string") return;
  const command = data.slice(0, data.indexOf("\n"));
  if (command === "CONNECTED") send("SUBSCRIBE", { id: "0", destination: `/topic/chat.${room()}`, receipt: "joined" });
  if (command === "RECEIPT") setStatus(`You are in ${room()}.`, true);
  if (command === "MESSAGE") show(data.slice(data.indexOf("\n\n") + 2, data.lastIndexOf("\0")));
  if (command === "ERROR") console.error(data);
}

function connect() {
  socket = new WebSocket(url, "v12.stomp");
  socket.onopen = () => send("CONNECT", { "accept-version": "1.2", host: "/" });
  socket.onmessage = onFrame;
  socket.onclose = () => {
    setStatus(`Not connected. Is weir running, with --set http.origins=${location.origin}?`);
    setTimeout(() => socket.readyState === WebSocket.CLOSED && connect(), 1000);
  };
}

addEventListener("hashchange", () => {
  socket.onclose = null;
  socket.close();
  element("lines").replaceChildren();
  setStatus("Connecting…");
  connect();
});

element("form").addEventListener("submit", (event) => {
  event.preventDefault();
  const said = { name: element("name").value, text: element("text").value };
  send("SEND", { destination: `/topic/chat.${room()}` }, JSON.stringify(said));
  element("text").value = "";
});

connect();
