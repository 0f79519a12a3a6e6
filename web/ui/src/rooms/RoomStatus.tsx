import type { Work } from "../api/client";
import { Status } from "../kit/Status";

/** Between rounds a room is neither done nor stopped. */
export const RoomStatus = ({ work: { status } }: { work: Work }) => (
  <Status of={status === "combined" || status === "stopped" ? "ready" : status} />
);
