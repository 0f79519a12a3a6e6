import { api, asking, at, type Schema, useQuery } from "../api/client";
import { me, useHosts, useProjects } from "../api/queries";
import { offer } from "../kit/actions";
import { Actions, Button, Copyable } from "../kit/Buttons";
import { ask, confirm } from "../kit/Form";
import { Empty, Loaded } from "../kit/Loaded";
import { Message } from "../kit/Message";
import { Card, Page, Table } from "../kit/Page";
import { Status } from "../kit/Status";
import { counted, spaced, when } from "../kit/words";
import { invite } from "./inviting";

type Host = Schema["ListedHost"];

function hostActions({ id, name, draining, can }: Host, members: string[]) {
  const path = at({ host: id });
  const consent = () =>
    ask(`Whose work ${name} takes`, {
      id: `consent ${id}`,
      intro: "Their agents use the accounts that are signed in there.",
      fields: {
        agree: {
          label: "Rule",
          options: [
            ["yes", "Agree"],
            ["", "Withdraw"],
          ],
          initial: "yes",
        },
        member: { label: "For", options: [["", "The whole team"], ...members] },
      },
      submit: "Save",
      run: ({ agree, member }) =>
        api.POST("/api/hosts/{host}/consent", {
          ...path,
          body: { agree: !!agree, member: member || null, everyone: !member },
        }),
    });
  const revoke = () =>
    confirm(`Revoke ${name}?`, "Its connection is cut for good, and its running attempts are lost.", "Revoke", () =>
      api.DELETE("/api/hosts/{host}", path),
    );
  return [
    ...offer(can.manage, draining ? "Take work again" : "Drain", () =>
      (draining ? api.DELETE : api.PUT)("/api/hosts/{host}/draining", path),
    ),
    ...offer(can.configure, "Consent…", consent),
    ...offer(can.configure, "Read its configuration again", () => api.POST("/api/hosts/{host}/refresh", path)),
    ...offer(can.manage, "Revoke…", revoke, { tone: "danger" }),
  ];
}

export function Hosts() {
  const [projects, members] = [useProjects().data ?? [], useQuery("get", "/api/members").data ?? []];
  const add = <Button label="Add a machine" tone="primary" run={() => invite({})} />;
  const takes = ({ offer: { consent } }: Host) =>
    [
      ...new Set(
        consent.grants.map(({ member, work }) =>
          work ? `work ${work}` : (members.find(({ id }) => id === member)?.name ?? "the whole team"),
        ),
      ),
    ].join(", ");
  return (
    <Page title="Hosts" lead="The machines on which agents run." tools={add}>
      <Loaded query={useHosts()} empty={<Empty title="No machine has joined" text="Add one to run agents." />}>
        {(hosts) => (
          <div className="card">
            <Table
              rows={hosts}
              id={({ id }) => id}
              columns={{
                Host: (host) => (
                  <span className="two-lines">
                    <strong>{host.name}</strong>
                    <small>{[host.owner.name, ...host.offer.labels].join(" · ")}</small>
                  </span>
                ),
                Status: (host) => (
                  <span className="two-lines">
                    <Status of={host.revoked ? "revoked" : host.draining ? "draining" : host.presence} />
                    <small>{host.presence !== "online" && `last seen ${when(host.seen_at)}`}</small>
                  </span>
                ),
                Offers: ({ offer }) => (
                  <>
                    {counted(offer.max_agents, "slot")},{" "}
                    {offer.unconfined ? `not confined: ${offer.unconfined}` : "confined"}
                    {offer.unable && <p className="bad">It takes no new work, as {offer.unable}.</p>}
                    {offer.problem && <p className="bad">{offer.problem}</p>}
                  </>
                ),
                Projects: ({ id }) =>
                  projects.flatMap(({ hosts, name }) => (hosts.includes(id) ? name : [])).join(", ") || "none",
                "Takes work of": (host) => takes(host) || "its owner only",
                "": (host) => (
                  <Actions
                    actions={hostActions(
                      host,
                      members.flatMap(({ id, name }) => (id === me().member.id ? [] : name)),
                    )}
                    shown={1}
                    of={host.name}
                  />
                ),
              }}
            />
          </div>
        )}
      </Loaded>
    </Page>
  );
}

export function Harnesses() {
  const check = <Button label="Check again" run={() => api.GET("/api/hosts", asking({ probe: true }))} />;
  return (
    <Page title="Harnesses" lead="The coding tools that each host has found, and whose account pays." tools={check}>
      <Loaded query={useHosts()} empty={<Empty title="No machine has joined" text="Add one on the Hosts page." />}>
        {(hosts) =>
          hosts
            .filter(({ revoked }) => !revoked)
            .map(({ id, name, presence, offer: { harnesses } }) => (
              <Card key={id} title={name} tools={<Status of={presence} />}>
                {harnesses.length ? (
                  <Table
                    rows={harnesses.toSorted((a, b) => Number(b.ready) - Number(a.ready))}
                    id={({ name }) => name}
                    columns={{
                      Harness: ({ name, title, version }) => (
                        <span className="two-lines">
                          <strong>{name}</strong>
                          <small>
                            {title} {version}
                          </small>
                        </span>
                      ),
                      Status: ({ ready, checking, problem }) => (
                        <>
                          <Status of={checking ? "checking" : ready ? "ready" : "not_ready"} />
                          {problem && (
                            <details>
                              <summary>Why</summary>
                              <small>
                                <Message text={problem} />
                              </small>
                            </details>
                          )}
                        </>
                      ),
                      Account: ({ account }) => account,
                      Abilities: ({ abilities, ready }) => ready && <small>{abilities.map(spaced).join(", ")}</small>,
                    }}
                  />
                ) : (
                  <Empty title="It has found no coding tool" text="Install one there. This says what is missing:">
                    <Copyable text="plait doctor" />
                  </Empty>
                )}
              </Card>
            ))
        }
      </Loaded>
    </Page>
  );
}
