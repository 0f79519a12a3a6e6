// Turns the OpenAPI document on stdin into src/api/schema.d.ts.
import { writeFileSync } from "node:fs";
import { json } from "node:stream/consumers";
import openapiTS, { astToString } from "openapi-typescript";

const document = await json(process.stdin);
const { schemas } = document.components;

function reachable(from, found = new Set()) {
  for (const [, name] of JSON.stringify(from ?? null).matchAll(/#\/components\/schemas\/([^"]+)/g)) {
    if (!found.has(name)) reachable(schemas[name], found.add(name));
  }
  return found;
}

// A request may leave out a field that has a default. An answer never does.
const operations = Object.values(document.paths).flatMap(Object.values);
const sent = reachable(operations.map((operation) => operation.requestBody));
for (const [name, schema] of Object.entries(schemas)) {
  if (schema.properties && !sent.has(name)) schema.required = Object.keys(schema.properties);
}
writeFileSync("src/api/schema.d.ts", astToString(await openapiTS(document, { defaultNonNullable: false })));
