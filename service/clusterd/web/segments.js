// From a spreadsheet to named segments: upload, choose k, fit, name; then let people change their minds.

import { form, hasKey, job, json, request, task } from "./api.js";
import { curves } from "./curves.js";
import { button, count, dropZone, h, notes, number, table } from "./dom.js";
import { results } from "./results.js";
import { SAMPLES } from "./samples.js";

const ROLES = { features: "Use to find segments", ignored: "Leave out", id_column: "Row id", weight_column: "Row weight", truth_column: "Known class" };
const MOST_COLUMNS = 200;
const STRUCTURE = { strong: "Clear groups", weak: "Overlapping groups", none: "No natural groups" };

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

function curl(file, options) {
  const fields = Object.entries(options).map(([name, value]) => `--form-string ${quoted(`${name}=${typeof value === "string" ? value : JSON.stringify(value)}`)}`);
  const key = hasKey() ? ['-H "Authorization: Bearer $CLUSTERD_API_KEY"'] : [];
  return [`curl ${location.origin}/models`, ...key, `-F ${quoted(`file=@"${file.name.replace(/["\\]/g, "\\$&")}"`)}`, ...fields].join(" \\\n  ");
}

function roleOf(name, state) {
  const { features = [], ...single } = state.roles ?? { ...state.model?.options, features: state.model?.features };
  return features.includes(name) ? "features" : (Object.keys(ROLES).find((role) => single[role] === name) ?? "ignored");
}

function summary({ summary: facts }) {
  if (facts.problem) return facts.problem;
  return "median" in facts ? `${number(facts.min)} to ${number(facts.max)}` : (facts.top ?? []).slice(0, 3).map((level) => level.value).join(", ");
}

function columnsPanel(state, update) {
  const columns = state.dataset.columns;
  const choices = columns.slice(0, MOST_COLUMNS).map(({ name, type }) => {
    const chosen = state.roles || state.model ? roleOf(name, state) : ["number", "category"].includes(type) ? "features" : "ignored";
    return h("select", { "aria-label": `Role of ${name}` }, Object.entries(ROLES).map(([role, label]) => h("option", { value: role, selected: role === chosen }, label)));
  });
  function apply() {
    const roles = { features: [] };
    columns.forEach(({ name }, at) => {
      const role = choices[at]?.value ?? roleOf(name, state);
      if (role === "features") roles.features.push(name);
      else if (role !== "ignored") roles[role] = name;
    });
    update(roles);
  }
  return h("details", { class: "panel", open: !state.model },
    h("summary", null, `Columns${state.model ? `: ${state.model.features.length} of ${columns.length} used` : ""}`),
    table(["Column", "Holds", "Values", "Missing", "Role"], choices.map((choice, at) => [columns[at].name, columns[at].type, summary(columns[at]), count(columns[at].missing), choice])),
    columns.length > MOST_COLUMNS && h("p", { class: "quiet" }, `The other ${columns.length - MOST_COLUMNS} columns keep their roles.`),
    button("Apply these roles", apply));
}

function kPanel({ selection, model }, refit) {
  const input = h("input", { type: "number", min: 1, max: 200, required: true, value: model.k, name: "k" });
  return h("section", { class: "panel" },
    h("div", { class: "spread" },
      h("h2", null, "How many segments? ", h("span", { class: `badge ${selection.structure}` }, STRUCTURE[selection.structure])),
      h("form", { class: "row", onsubmit: (event) => { event.preventDefault(); refit(input.valueAsNumber); } },
        h("label", null, "Segments ", input), h("button", null, "Use this number"))),
    h("p", null, h("strong", null, `We recommend ${selection.recommended_k}. `), selection.reason),
    curves(selection, model.k, refit));
}

const title = (description) => {
  const words = description.split(", ").slice(0, 2).join(", ").slice(0, 120);
  return words[0].toUpperCase() + words.slice(1);
};

async function nameClusters(model, signal) {
  const { clusters } = await json(`/models/${model.id}/profile`, { signal });
  const titles = clusters.map((cluster) => title(cluster.description));
  const names = clusters.map(({ id }, at) => ({ id, name: titles.indexOf(titles[at]) < at ? `${titles[at]} (${id})` : titles[at] }));
  return json(`/models/${model.id}`, { method: "PATCH", body: JSON.stringify({ clusters: names }), signal });
}

export function segmentsView() {
  const view = h("div");
  let state = {};

  // The page's copy of the rows is only for trying other choices; the models stay.
  const forget = () => state.dataset && request(`/datasets/${state.dataset.id}`, { method: "DELETE", keepalive: true }).catch(() => {});
  addEventListener("pagehide", (event) => event.persisted || forget());

  async function fit(k, signal) {
    const options = { ...state.roles, k };
    const fitted = await job("/models", { ...options, dataset_id: state.dataset.id, history: true, name: state.file.name.slice(0, 200) }, "Finding the segments", signal);
    const model = await nameClusters(fitted, signal);
    Object.assign(state, { model, command: curl(state.file, options), results: await results(model, signal) });
    show();
  }

  async function analyse(roles, signal) {
    state.roles = roles;
    state.selection = await job("/k-selection", { ...roles, dataset_id: state.dataset.id }, "Choosing the number of segments", signal);
    await fit(state.selection.recommended_k, signal);
  }

  const open = (file) => task("Reading the file", async (signal) => {
    const dataset = await json("/datasets", { ...form(file), signal });
    state = { file, dataset };
    show();
    await analyse(undefined, signal);
  });

  function start() {
    forget();
    state = {};
    view.replaceChildren(h("section", { class: "hero" },
      h("h1", null, "Find the groups in your data"),
      h("p", { class: "quiet" }, "Drop in a spreadsheet. You get segments with names, what sets each apart, and every row’s segment to download."),
      dropZone("Drop a file here, or choose one", "Excel, CSV, Parquet or JSON", null, open),
      h("p", { class: "row centred" }, h("span", { class: "quiet" }, "Or try made-up data:"), SAMPLES.map((sample) => button(sample.title, () => open(sample.file()))))));
  }

  function show() {
    const { file, dataset, model, command } = state;
    view.replaceChildren(h("div", { class: "stack" },
      h("div", { class: "spread" },
        h("div", null, h("h1", null, model ? `${model.k} segments` : file.name), h("p", { class: "quiet" }, `${file.name} · ${count(dataset.n_rows)} rows`)),
        h("div", { class: "row" }, button("Start over", start), state.results?.download)),
      state.results?.view,
      notes((model ?? dataset).warnings),
      model && kPanel(state, (k) => task("Finding the segments", (signal) => fit(k, signal))),
      columnsPanel(state, (roles) => task("Starting again", (signal) => analyse(roles, signal))),
      command && h("details", { class: "panel" }, h("summary", null, "The same from a terminal"), h("pre", { tabindex: 0 }, command))));
    document.getElementById("view").focus({ preventScroll: true });
  }

  start();
  return view;
}
