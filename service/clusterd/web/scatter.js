// Rows and centres in two dimensions, with the centres' steps replayed on request.

import { button, count, h, number, scale, svg } from "./dom.js";

const WIDTH = 640, HEIGHT = 500, MARGIN = 24, REPLAY_MS = 4000;

export function scatter({ points, labels, ids, centers, sampled }, history) {
  const every = [...points, ...centers.map((centre) => centre.point)];
  const x = scale(every.map((point) => point[0]), MARGIN, WIDTH - MARGIN);
  const y = scale(every.map((point) => point[1]), HEIGHT - MARGIN, MARGIN);
  const byId = new Map(centers.map((centre) => [centre.id, centre]));
  const groups = new Map([-1, ...byId.keys()].map((id) => [id, svg("g", { fill: byId.get(id)?.color ?? "#b0b0b0" })]));
  const r = points.length > 1200 ? 2.8 : 4;
  for (const [at, point] of points.entries()) groups.get(labels[at]).append(svg("circle", { cx: x(point[0]), cy: y(point[1]), r, "data-at": at }));

  const marks = centers.map(({ id, color }) => svg("g", { class: "centre" }, svg("circle", { r: 13, stroke: color }), svg("text", { dy: "0.35em" }, id)));
  function place(places) {
    for (const [at, mark] of marks.entries()) mark.style.setProperty("transform", `translate(${x(places[at][0])}px, ${y(places[at][1])}px)`);
  }
  place(centers.map((centre) => centre.point));

  const usual = `Each dot is a row${sampled ? `, of a sample of ${count(points.length)}` : ""}. Rows that are alike lie close together.`;
  const caption = h("figcaption", { class: "quiet" }, usual);
  function point({ target }) {
    const at = target.dataset.at, centre = byId.get(labels[at]);
    caption.textContent = at === undefined ? usual : `Row ${ids[at]}: ${centre ? (centre.name ?? `segment ${centre.id}`) : "noise"}`;
  }

  const slider = history && h("input", { type: "range", min: 0, max: history.iterations.length - 1, value: history.iterations.length - 1, "aria-label": "Step", oninput: () => step(slider.valueAsNumber) });
  function step(at) {
    slider.value = at;
    place(history.iterations[at].points);
    caption.textContent = `Step ${at} of ${slider.max}: the spread within segments is ${number(history.iterations[at].inertia)}.`;
  }
  let timer;
  function replay(at = 0) {
    clearTimeout(timer);
    step(at);
    if (at < Number(slider.max)) timer = setTimeout(replay, Math.min(700, REPLAY_MS / slider.max), at + 1);
  }

  return {
    view: h("figure", { class: "panel picture" },
      svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": `The rows in ${centers.length} segments`, onpointermove: point }, [...groups.values()], marks),
      history && h("div", { class: "row tight" }, button("Replay the search", () => replay()), slider),
      caption),
    highlight(id) {
      for (const [own, group] of groups) group.classList.toggle("faded", id !== null && own !== id);
    },
  };
}
