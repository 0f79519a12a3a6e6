import { Link, Outlet, useNavigate } from "@tanstack/react-router";
import {
  Bell,
  Bot,
  Drama,
  Layers,
  MessagesSquare,
  Plus,
  ScrollText,
  Search,
  Server,
  Settings,
  Users,
  Wrench,
} from "lucide-react";
import { useQuery } from "../api/client";
import { connection } from "../api/live";
import { me, useProjects } from "../api/queries";
import { useCommands } from "../kit/actions";
import { Dialog } from "../kit/Dialog";
import { Field } from "../kit/Field";
import { useFilters } from "../kit/filters";
import mark from "./mark.svg";
import { useAnnounced } from "./notifications";
import { openPalette } from "./palette";
import "./shell.css";
import { nextTheme } from "./theme";

const PLACES = [
  ["/", "Attention", Bell, "1"],
  ["/works", "Works", Layers, "2"],
  ["/agents", "Agents", Bot, "3"],
  ["/rooms", "Rooms", MessagesSquare, "4"],
  ["/hosts", "Hosts", Server],
  ["/harnesses", "Harnesses", Wrench],
  ["/personas", "Personas", Drama],
  ["/members", "Members", Users],
  ["/audit", "Audit", ScrollText],
  ["/settings", "Settings", Settings],
] as const;

export function Shell() {
  useQuery("get", "/api/me"); // so that a new role shows at once
  const [{ project }] = useFilters();
  const [projects, waiting, navigate] = [useProjects().data ?? [], useAnnounced(), useNavigate()];
  useCommands([
    { label: "New work", key: "c", run: () => navigate({ to: "/new" }) },
    ...PLACES.map(([to, name, , key]) => ({ label: `Go to ${name}`, key, run: () => navigate({ to }) })),
    { label: "Switch between light and dark", run: nextTheme },
    { label: "Commands and their keys", key: "?", run: openPalette },
  ]);
  const switchTo = (project: string) =>
    navigate({ to: location.pathname.match(/^\/(works|rooms)(?=\/)/)?.[0] ?? ".", search: { project } });
  return (
    <div className="shell">
      <header className="side">
        <Link to="/" className="brand">
          <img src={mark} alt="" /> Plait
        </Link>
        <Field
          label="Project"
          bare
          options={[["", "All projects"], ...projects.map(({ id, name }): [string, string] => [id, name])]}
          value={project}
          set={switchTo}
        />
        <Link to="/new" className="button primary">
          <Plus /> New work
        </Link>
        <nav aria-label="Pages">
          {PLACES.map(([to, name, Icon]) => (
            <Link key={to} to={to} activeOptions={{ exact: to === "/", includeSearch: false }}>
              <Icon /> {name}
              {to === "/" && waiting > 0 && <b className="count">{waiting}</b>}
            </Link>
          ))}
        </nav>
        <button type="button" className="finder" onClick={openPalette}>
          <Search /> Commands <kbd>Ctrl K</kbd>
        </button>
        <small className="who">
          {me().member.name} · {me().member.role}
        </small>
      </header>
      <main>
        <Connection />
        <Outlet />
      </main>
      <Dialog />
    </div>
  );
}

function Connection() {
  const state = connection.useValue();
  return (
    state !== "live" && (
      <p role="alert" className="note warn banner">
        This page is out of date.{" "}
        {state === "lost" ? (
          "Connecting to the coordinator again…"
        ) : (
          <>
            You are signed out. <a href="/sign-in">Sign in</a>
          </>
        )}
      </p>
    )
  );
}
