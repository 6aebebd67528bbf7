// Stored models, and scoring a new file with one.

import { form, json, request, task } from "./api.js";
import { button, count, dropZone, h, notes, percent, save, table } from "./dom.js";
import { results } from "./results.js";

export function modelsView() {
  const list = h("div", { class: "panel" }), models = [];

  const remove = (model) => confirm(`Delete ${model.name ?? model.id}? This cannot be undone.`) && task("Deleting", async () => {
    await request(`/models/${model.id}`, { method: "DELETE" });
    models.splice(models.indexOf(model), 1);
    draw();
  });
  const row = (model) => [
    h("a", { href: `#models/${model.id}` }, model.name ?? model.id), model.algorithm, model.k, count(model.n_rows),
    new Date(model.created_at).toLocaleString(), button("Delete", () => remove(model), { "aria-label": `Delete ${model.name ?? model.id}` }),
  ];
  let cursor = "";
  const draw = () => list.replaceChildren(h("div", null,
    models.length ? table(["Model", "Method", "Segments", "Rows", "Made", ""], models.map(row)) : h("p", { class: "quiet" }, "None yet. Each file that you segment leaves a model here."),
    cursor && button("Show more", load)));
  const load = () => task("Loading", async (signal) => {
    const page = await json(`/models?cursor=${cursor}`, { signal });
    models.push(...page.items);
    cursor = page.next;
    draw();
  });
  load();
  return h("div", { class: "stack" }, h("h1", null, "Models"), list);
}

function scoring(model) {
  const outcome = h("div");
  const score = (file) => task("Scoring", async (signal) => {
    const send = (fields) => request("/predict", { ...form(file, { model_id: model.id, ...fields }), signal });
    const { labels, names, warnings } = await (await send({ include: "names" })).json(), counts = new Map();
    labels.forEach((label, at) => {
      const name = names[at] ?? (label === null ? "Dropped" : label < 0 ? "Noise" : `Segment ${label}`);
      counts.set(name, (counts.get(name) ?? 0) + 1);
    });
    const csv = await (await send({ format: "csv" })).blob();
    outcome.replaceChildren(h("div", { class: "stack" },
      table(["Segment", "Rows", "Share"], [...counts].map(([name, rows]) => [name, count(rows), percent(rows / labels.length)])),
      notes(warnings),
      h("div", null, button("Download scored rows", () => save(csv, "scored.csv"), { class: "primary" }))));
  });
  return h("section", { class: "panel stack" }, h("h2", null, "Score a new file"),
    dropZone("Drop new rows here, or choose a file", `They need the columns ${model.features.slice(0, 8).join(", ")}${model.features.length > 8 ? " and the rest" : ""}`, null, score), outcome);
}

export function modelView(id) {
  const view = h("div", { class: "stack" });
  task("Loading", async (signal) => {
    const model = await json(`/models/${encodeURIComponent(id)}`, { signal });
    const heading = h("div", { class: "spread" }, h("div", null, h("h1", null, model.name ?? `${model.k} segments`), h("p", { class: "quiet" }, `${count(model.n_rows)} rows · ${model.id}`)));
    view.append(heading, scoring(model));
    const shown = await results(model, signal);
    heading.append(shown.download);
    heading.after(shown.view);
  });
  return view;
}
