import "uplot/dist/uPlot.min.css";
import "./styles/theme.css";
import "./styles/shell.css";
import "./styles/parts.css";
import "./styles/tables.css";
import "./styles/graph.css";
import "./styles/messages.css";
import { render } from "preact";
import { App } from "./app";

render(<App />, document.body);
