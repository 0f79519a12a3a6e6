import type { Agent } from "../api/client";
import { Actions } from "../kit/Buttons";
import { askActions } from "./actions";

export function Asks({ agent }: { agent: Agent }) {
  return agent.asks.map((ask) => (
    <div key={ask.id} className="note warn stack tight">
      <p className="typed">
        <b>{ask.kind === "question" ? "Question" : "Approval"}:</b> {ask.text ?? ask.kind}
      </p>
      {ask.detail && <pre>{ask.detail}</pre>}
      <Actions actions={askActions(agent, ask)} shown={3} of="this request" />
    </div>
  ));
}
