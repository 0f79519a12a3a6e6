import type { RootContent } from "hast";
import type { ReactNode } from "react";
import { refractor } from "refractor";

const LANGUAGES: Record<string, string> = {
  tsx: "ts",
  jsx: "js",
  mjs: "js",
  rs: "rust",
  h: "c",
  pyi: "python",
  toml: "ini",
};

function drawn(node: RootContent, key: number): ReactNode {
  if (node.type !== "element") return node.type === "text" && node.value;
  return (
    <span key={key} className={(node.properties.className as string[]).map((name) => `t-${name}`).join(" ")}>
      {node.children.map(drawn)}
    </span>
  );
}

/** Line by line, since only some of a file's lines are at hand. */
export function highlight(path: string, text: string) {
  const ending = path.split(".").at(-1)?.toLowerCase() ?? "";
  const language = Object.hasOwn(LANGUAGES, ending) ? String(LANGUAGES[ending]) : ending;
  return text.length < 500 && refractor.registered(language)
    ? refractor.highlight(text, language).children.map(drawn)
    : text;
}
