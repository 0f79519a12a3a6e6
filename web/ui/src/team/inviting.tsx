import { encode } from "uqr";
import { api, body, type Schema } from "../api/client";
import { Copyable } from "../kit/Buttons";
import { show } from "../kit/Dialog";
import { duration } from "../kit/words";

function Reach({ loopback, expires_in }: { loopback: boolean; expires_in: number }) {
  return (
    <>
      <small>It works once, within {duration(expires_in * 1000)}.</small>
      {loopback && (
        <p className="note warn">
          Only the coordinator's own machine can use it. For others, first run <code>plait up --address NAME</code>{" "}
          there.
        </p>
      )}
    </>
  );
}

export async function invite(whom: Schema["NewInvitation"]) {
  const made = await body(api.POST("/api/invitations", { body: whom }));
  show(
    `Add a machine for ${made.member}`,
    <div className="stack">
      <p>
        Run this on it, then <code>plait link</code> in a checkout of the project.
      </p>
      <Copyable text={`plait host join ${made.code}`} />
      <Reach {...made} />
    </div>,
  );
}

export async function signInElsewhere(member?: string) {
  const link = await body(api.POST("/api/sign-in-links", { body: { member } }));
  const { data, size } = encode(link.url, { border: 4 });
  const squares = data.flatMap((row, y) => row.map((dark, x) => (dark ? `M${x} ${y}h1v1h-1z` : ""))).join("");
  show(
    `Sign in as ${link.member}`,
    <div className="stack">
      <svg className="qr" viewBox={`0 0 ${size} ${size}`} role="img" aria-label="The link as a QR code">
        <path d={squares} />
      </svg>
      <Copyable text={link.url} />
      <Reach {...link} />
    </div>,
  );
}
