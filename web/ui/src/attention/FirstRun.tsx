import { Link } from "@tanstack/react-router";
import type { ReactNode } from "react";
import { me, useHosts, useProjects } from "../api/queries";
import { Button, Copyable } from "../kit/Buttons";
import { Card, Page } from "../kit/Page";
import { Status } from "../kit/Status";
import { invite } from "../team/inviting";

export function FirstRun() {
  const hosts = (useHosts().data ?? []).filter((host) => host.presence === "online");
  const ready = new Set(hosts.flatMap((host) => host.offer.harnesses.flatMap((each) => (each.ready ? each.name : []))));
  const projects = useProjects().data ?? [];
  return (
    <Page title="Welcome to Plait" lead="Four steps lead to your first work. This page follows along.">
      <Step title="1. Connect a machine" done={hosts.map(({ name }) => name)}>
        <p>Agents run on your own machines.</p>
        <div className="row">
          <Button label="Add a machine" run={() => invite({})} />
        </div>
      </Step>
      <Step title="2. Sign in to a coding tool" done={[...ready]}>
        <p>Install Claude Code, Codex or another on that machine. This says what is missing:</p>
        <Copyable text="plait doctor" />
      </Step>
      <Step title="3. Link a project" done={projects.map(({ name }) => name)}>
        <p>Run this in a checkout of your repository. Its code stays on your machines.</p>
        <Copyable text="plait link" />
      </Step>
      <Step title="4. Describe the work" done={[]}>
        <p>{me().can.create ?? "Write one request, and split it between agents. Nothing runs until you confirm it."}</p>
        <div className="row">
          <Link to="/new" className="button primary">
            Write a request
          </Link>
        </div>
      </Step>
    </Page>
  );
}

function Step({ title, done, children }: { title: string; done: string[]; children: ReactNode }) {
  return (
    <Card title={title} tools={done.length > 0 && <Status of="ready" label={done.join(", ")} />}>
      {!done.length && children}
    </Card>
  );
}
