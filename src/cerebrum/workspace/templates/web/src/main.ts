import "./style.css";
import { greet } from "./greeting";

const name = new URLSearchParams(location.search).get("name") ?? "";
document.querySelector("#greeting")!.textContent = greet(name);
