import type { Agent } from "../api/client";
import { show } from "../kit/Dialog";
import { Status } from "../kit/Status";
import { duration } from "../kit/words";
import { Transcript } from "../work/Transcript";

export const showLog = (title: string, url: string) =>
  show(
    title,
    <div className="column log">
      <Transcript url={url} />
    </div>,
    true,
  );

export function Checks({ checks }: { checks: Agent["checks"] }) {
  return checks.map(({ name, state, run, seconds, reason, culprit, fails_on_base, alone }) => (
    <div key={name} className="stack tight">
      <div className="row">
        <button
          type="button"
          className="link grow clip"
          title="See its log"
          onClick={() => showLog(name, `/api/runs/${run}/log?follow=true`)}
        >
          {name}
        </button>
        {seconds !== null && <small>{duration(seconds * 1000)}</small>}
        <Status of={state} />
      </div>
      {state !== "passed" && reason && <small>{reason}</small>}
      {fails_on_base && <small>It fails on the base too.</small>}
      {culprit && (
        <small>
          It breaks when <b>{culprit}</b> is added{alone ? ", and on that writer alone" : ""}.
        </small>
      )}
    </div>
  ));
}
