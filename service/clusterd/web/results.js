// A model's picture, and a card for each of its clusters.

import { json, report, request } from "./api.js";
import { button, count, h, number, percent, save } from "./dom.js";
import { scatter } from "./scatter.js";

const MOST_CARDS = 200, FACTS = 4;

function fact(cluster, { feature, level, effect }) {
  const known = cluster.features.find(({ name }) => name === feature);
  const value = level === null ? number(known.mean) : `${percent(known.levels[level])} ${level}`;
  const width = `${Math.min(50, 22 * Math.abs(effect))}%`;
  return h("li", null,
    h("span", { class: "clip" }, feature),
    h("span", { class: "meter", role: "img", "aria-label": `${effect > 0 ? "above" : "below"} average` }, h("i", { style: { width, [effect > 0 ? "left" : "right"]: "50%" } })),
    h("span", { class: "clip value" }, value));
}

function card(model, cluster, centre, picture) {
  function rename({ target }) {
    centre.name = target.value.trim() || null;
    json(`/models/${model.id}`, { method: "PATCH", body: JSON.stringify({ clusters: [{ id: cluster.id, name: centre.name }] }) }).catch(report);
  }
  const on = () => picture.highlight(cluster.id), off = () => picture.highlight(null);
  return h("article", { class: "card", style: { "--colour": centre.color }, onmouseenter: on, onmouseleave: off, onfocusin: on, onfocusout: off },
    h("div", { class: "row tight" },
      h("span", { class: "chip" }, cluster.id),
      h("input", { class: "name", value: cluster.name, maxlength: 200, placeholder: "Name this segment", title: "Rename", "aria-label": `Name of segment ${cluster.id}`, onchange: rename })),
    h("p", { class: "quiet" }, `${count(cluster.size)} rows · ${percent(cluster.share)}`, cluster.rule?.conditions.length > 0 && ` · ${percent(cluster.rule.recall)} match: ${cluster.rule.text.replaceAll(" <= ", " ≤ ")}`),
    h("ul", { class: "facts" }, cluster.distinctive.slice(0, FACTS).map((distinction) => fact(cluster, distinction))));
}

export async function results(model, signal) {
  const path = `/models/${model.id}`;
  const profile = await json(`${path}/profile`, { signal });
  const projection = await json(`${path}/projection?limit=2500`, { signal });
  const picture = scatter(projection, model.options.history ? await json(`${path}/history`, { signal }) : null);
  const cards = profile.clusters.slice(0, MOST_CARDS).map((cluster, at) => card(model, cluster, projection.centers[at], picture));
  const download = async () => save(await (await request(`${path}/labels?format=csv`)).blob(), "segments.csv");
  return {
    view: h("div", { class: "results" }, picture.view, h("div", { class: "cards" }, cards)),
    download: button("Download CSV", download, { class: "primary" }),
  };
}
