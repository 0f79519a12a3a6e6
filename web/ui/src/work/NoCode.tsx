import { Empty } from "../kit/Loaded";
import { counted } from "../kit/words";

export function NoCode({ files, more }: { files: number | null; more?: string | null }) {
  const counts = more ?? (files !== null && `changed ${counted(files, "file")}`);
  return (
    <Empty
      title={counts || "Nothing to count yet"}
      text="You may not see this project's code. Link it on a host of yours with `plait link`, or ask an admin to allow you."
    />
  );
}
