const TONES: Record<string, string> = { "+": "added", "-": "removed", "@": "quiet" };
const MOST = 5000;

/** A unified diff, only to be read. */
export function Patch({ text }: { text: string }) {
  const lines = text.trimEnd().split("\n");
  return (
    <pre className="patch">
      {lines.slice(0, MOST).map((line, index) => (
        <span key={index} className={TONES[line.charAt(0)]}>
          {line || " "}
        </span>
      ))}
      {lines.length > MOST && <span className="quiet">… and {lines.length - MOST} more lines</span>}
    </pre>
  );
}
