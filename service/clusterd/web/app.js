import { report } from "./api.js";
import { coloursView } from "./colours.js";
import { modelView, modelsView } from "./models.js";
import { segmentsView } from "./segments.js";

// These two keep their state while another view is open.
const kept = { "": segmentsView(), colours: coloursView() };

function route() {
  const [name, id] = location.hash.slice(1).split("/");
  const view = name === "models" ? (id ? modelView(id) : modelsView()) : (kept[name] ?? kept[""]);
  document.getElementById("view").replaceChildren(view);
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.getAttribute("href") === `#${name}` ? "page" : null;
  }
}

addEventListener("hashchange", route);
addEventListener("unhandledrejection", (event) => report(event.reason));
route();
