import { memo } from "react";
import Rendered, { type Components } from "react-markdown";
import gfm from "remark-gfm";

export function Outside({ url, children }: { url?: string | null; children: React.ReactNode }) {
  if (!url || !/^https?:\/\//i.test(url)) return children;
  return (
    <a href={url} title={url} target="_blank" rel="noreferrer">
      {children}
    </a>
  );
}

// HTML stays text, and an image is named rather than fetched. No heading competes with the page's own.
const Heading: Components["h1"] = ({ children }) => (
  <p>
    <strong>{children}</strong>
  </p>
);
const INERT: Components = {
  a: ({ href, children }) => <Outside url={href}>{children}</Outside>,
  img: ({ alt, src }) => <code>{`[image ${alt ?? ""} ${src ?? ""}]`}</code>,
  input: ({ checked }) => (checked ? "☑" : "☐"),
  ...Object.fromEntries(["h1", "h2", "h3", "h4", "h5", "h6"].map((name) => [name, Heading])),
};

export const Markdown = memo(({ text }: { text: string }) => (
  <div className="markdown">
    <Rendered remarkPlugins={[gfm]} components={INERT}>
      {text}
    </Rendered>
  </div>
));
