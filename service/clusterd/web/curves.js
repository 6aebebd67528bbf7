// The k-selection's scores against k. A click on a point takes that k.

import { h, number, scale, svg } from "./dom.js";

const WIDTH = 300, HEIGHT = 140;
const SCORES = {
  inertia: "Spread within segments: look for the bend",
  silhouette: "Separation: higher is better",
  stability: "Stability on resampling: higher is better",
};

function curve(selection, score, chosen, choose) {
  const rows = selection.scores.filter((row) => row[score] !== null), every = Math.ceil(rows.length / 10);
  const x = scale(rows.map((row) => row.k), 16, WIDTH - 16), y = scale(rows.map((row) => row[score]), HEIGHT - 30, 12);
  return h("figure", null,
    h("figcaption", { class: "quiet" }, SCORES[score]),
    svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, class: "curve", role: "img", "aria-label": SCORES[score] },
      svg("rect", { x: x(selection.recommended_k) - 10, width: 20, height: HEIGHT, rx: 6 }),
      svg("polyline", { points: rows.map((row) => `${x(row.k)},${y(row[score])}`).join(" ") }),
      rows.map((row, at) => [
        svg("circle", { cx: x(row.k), cy: y(row[score]), r: row.k === chosen ? 6 : 3.5, onclick: () => choose(row.k) }, svg("title", null, `${row.k}: ${number(row[score])}`)),
        at % every === 0 && svg("text", { x: x(row.k), y: HEIGHT - 7 }, row.k),
      ])));
}

export const curves = (selection, chosen, choose) =>
  h("div", { class: "curves" }, Object.keys(SCORES).map((score) => curve(selection, score, chosen, choose)));
