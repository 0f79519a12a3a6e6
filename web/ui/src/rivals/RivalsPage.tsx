import { hasEnded } from "../agents/words";
import type { Work } from "../api/client";
import { Empty } from "../kit/Loaded";
import { WorkFrame } from "../work/WorkFrame";
import { Contest } from "./Contest";

export const RivalsPage = () => <WorkFrame>{(work) => <Rivals work={work} />}</WorkFrame>;

function Rivals({ work }: { work: Work }) {
  if (hasEnded(work)) return <Empty title={`This work is ${work.status}`} text="Its hosts no longer hold its code." />;
  if (!work.contests.length) {
    return (
      <Empty title="This round has no rivals" text="Give a step `rivals` in a team file, or ask for them in a room." />
    );
  }
  return work.contests.map((each) => <Contest key={each.name} work={work} agents={work.agents} contest={each} />);
}
