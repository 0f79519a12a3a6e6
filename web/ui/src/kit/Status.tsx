import {
  Archive,
  CircleCheck,
  CircleDashed,
  CircleMinus,
  CirclePause,
  CircleQuestionMark,
  CircleStop,
  CircleX,
  GitPullRequest,
  History,
  LoaderCircle,
  type LucideIcon,
  TriangleAlert,
  Unplug,
} from "lucide-react";
import { spaced } from "./words";

const LOOKS: [LucideIcon, string, string][] = [
  [LoaderCircle, "busy", "starting running combining moving"],
  [CircleCheck, "good", "finished combined passed online ready applied accepted approve"],
  [GitPullRequest, "good", "published publish review"],
  [
    CircleQuestionMark,
    "warn",
    "needs_input changes_requested changes send_back approval question consent offer proposal spec plan choice suggestion",
  ],
  [TriangleAlert, "warn", "conflict draining undelivered would_conflict out_of_bounds stalled identity forge"],
  [CirclePause, "warn", "paused limit budget"],
  [CircleX, "bad", "failed reject check"],
  [Unplug, "bad", "lost stranded unreachable"],
  [Unplug, "quiet", "offline revoked"],
  [CircleStop, "quiet", "stopped"],
  [CircleMinus, "quiet", "skipped left_out not_ready"],
  [History, "quiet", "carried"],
  [Archive, "quiet", "closed discarded"],
];

export function look(status: string): [LucideIcon, string] {
  const [Icon, tone] = LOOKS.find(([, , names]) => names.split(" ").includes(status)) ?? [CircleDashed, "quiet"];
  return [Icon, tone];
}

/** Always a shape and a word as well as a colour. */
export function Status({ of, label }: { of: string; label?: string }) {
  const [Icon, tone] = look(of);
  return (
    <span className={`status ${tone}`}>
      <Icon />
      {label ?? spaced(of)}
    </span>
  );
}
