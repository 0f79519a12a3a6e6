import { useNavigate } from "@tanstack/react-router";
import { Command } from "cmdk";
import { asking, useQuery } from "../api/client";
import { type Action, commands, take } from "../kit/actions";
import { close, current, show } from "../kit/Dialog";
import { firstLine } from "../kit/words";

export const openPalette = () => show("Commands", <Palette />);

addEventListener("keydown", (event) => {
  if (event.key !== "k" || !(event.metaKey || event.ctrlKey)) return;
  event.preventDefault();
  if (!current()) openPalette(); // a dialog may hold a secret that is shown only once
});

function Palette() {
  const navigate = useNavigate();
  const works = useQuery("get", "/api/works", asking({ limit: 50 })).data ?? [];
  const rooms = useQuery("get", "/api/rooms").data?.slice(0, 50) ?? [];
  const actions: Action[] = [
    ...Object.values(commands.useValue()).flat(),
    ...rooms.map(({ id, room }) => ({
      label: `Room ${room?.name} · ${id}`,
      run: () => navigate({ to: `/rooms/${id}` }),
    })),
    ...works
      .filter(({ room }) => !room)
      .map(({ id, request }) => ({
        label: `${firstLine(request)} · ${id}`,
        run: () => navigate({ to: `/works/${id}` }),
      })),
  ];
  function choose(action: Action) {
    close();
    take(action);
  }
  return (
    <Command label="Find a command or a work">
      <Command.Input placeholder="Find a command or a work" />
      <Command.List>
        <Command.Empty>Nothing matches. The Works page searches older works too.</Command.Empty>
        {actions.map((action) => (
          <Command.Item key={action.label} value={action.label} onSelect={() => choose(action)}>
            <span className="grow clip">{action.label}</span>
            {action.key && <kbd>{action.key}</kbd>}
          </Command.Item>
        ))}
      </Command.List>
    </Command>
  );
}
