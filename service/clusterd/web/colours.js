// An image's palette, beside its copy in just those colours.

import { form, json, request, task } from "./api.js";
import { button, dropZone, h, percent, save } from "./dom.js";

export function coloursView() {
  const outcome = h("div"), k = h("input", { type: "number", min: 1, max: 256, value: 8, onchange: () => image && reduce(image) });
  let image, urls = [];

  const reduce = (file) => task("Finding the colours", async (signal) => {
    const upload = { ...form(file, { k: k.value }), signal };
    const { colors } = await json("/palette", upload), copy = await (await request("/quantize", upload)).blob();
    urls.forEach(URL.revokeObjectURL);
    [image, urls] = [file, [file, copy].map((blob) => URL.createObjectURL(blob))];
    const figure = (src, title) => h("figure", null, h("img", { src, alt: title }), h("figcaption", { class: "quiet" }, title));
    outcome.replaceChildren(h("div", { class: "panel stack" },
      h("div", { class: "pair" }, figure(urls[0], "The original"), figure(urls[1], `In ${colors.length} colours`)),
      h("ul", { class: "swatches" }, colors.map(({ hex, share }) => h("li", null, h("i", { style: { background: hex } }), h("code", null, hex), h("span", { class: "quiet" }, percent(share))))),
      h("div", null, button("Download PNG", () => save(copy, "quantized.png"), { class: "primary" }))));
  });

  return h("div", { class: "stack" },
    h("div", { class: "spread" }, h("h1", null, "An image’s colours"), h("label", null, "Colours ", k)),
    dropZone("Drop an image here, or choose one", "PNG, JPEG or WebP", "image/png,image/jpeg,image/webp", reduce),
    outcome);
}
