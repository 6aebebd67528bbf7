// The API's reference, drawn from its OpenAPI description.

import { h, table } from "./dom.js";

const spec = await (await fetch("/openapi.json")).json();
const nameOf = (schema) => schema.$ref.split("/").pop();

function typeOf(schema) {
  const joined = (parts) => parts.flatMap((part, at) => (at ? [" | ", part] : [part]));
  if (schema.$ref) return h("a", { href: `#${nameOf(schema)}` }, nameOf(schema));
  if (schema.anyOf) return joined(schema.anyOf.map(typeOf));
  if (schema.enum || "const" in schema) return joined((schema.enum ?? [schema.const]).map((value) => JSON.stringify(value)));
  if (schema.type === "array") return ["[", typeOf(schema.items ?? {}), "]"];
  return typeof schema.additionalProperties === "object" ? ["{name: ", typeOf(schema.additionalProperties), "}"] : (schema.format ?? schema.type ?? "any");
}

const fields = (pairs) => pairs.length > 0 && table(["Name", "Type", "Default", "Meaning"],
  pairs.map(([name, schema]) => [h("code", null, name), typeOf(schema), JSON.stringify(schema.default ?? undefined), schema.description]));

function operation(path, method, { description, parameters = [], requestBody, responses }) {
  const body = requestBody?.content["application/json"], example = Object.values(body?.examples ?? {})[0];
  return h("details", { class: "panel" },
    h("summary", null, h("code", null, `${method.toUpperCase()} ${path}`), " ", h("span", { class: "quiet" }, description)),
    requestBody && h("p", null, "Takes ", Object.keys(requestBody.content).join(", "), body && [". As JSON: ", typeOf(body.schema)], "."),
    example && h("pre", { tabindex: 0 }, `curl -X ${method.toUpperCase()} ${location.origin}${path} -d '${JSON.stringify(example.value)}'`),
    fields(parameters.map(({ name, schema, description }) => [name, { description, ...schema }])),
    table(["Status", "Meaning", "Reply"], Object.entries(responses).map(([status, { description, content = {} }]) =>
      [status, description, Object.entries(content).map(([type, { schema }]) => h("div", null, schema?.$ref ? typeOf(schema) : type))])));
}

document.getElementById("view").append(h("div", { class: "stack" },
  h("div", null, h("h1", null, `API ${spec.info.version}`), h("p", { class: "quiet" }, spec.info.description)),
  Object.entries(spec.paths).map(([path, methods]) => Object.entries(methods).map((pair) => operation(path, ...pair))),
  h("h1", null, "Shapes"),
  Object.entries(spec.components.schemas).map(([name, schema]) =>
    h("section", { class: "panel", id: name }, h("h2", null, name), schema.description && h("p", { class: "quiet" }, schema.description), fields(Object.entries(schema.properties ?? {}))))));
