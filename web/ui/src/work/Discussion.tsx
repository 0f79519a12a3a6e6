import { api, at, type Schema, useQuery } from "../api/client";
import { useWork } from "../api/queries";
import { Form } from "../kit/Form";
import { Loaded } from "../kit/Loaded";
import { when } from "../kit/words";

export const useComments = (work: string) => useQuery("get", "/api/works/{work}/comments", at({ work }));

export function Discussion({ id }: { id: string }) {
  const [work, comments] = [useWork(id).data, useComments(id)];
  return (
    <div className="stack">
      <p className="typed">{work?.request}</p>
      <div className="row">
        {work?.attachments.map(({ id, name, image }) => (
          <a key={id} href={`/api/attachments/${id}`} target="_blank" rel="noreferrer" className="tag">
            {image ? <img src={`/api/attachments/${id}`} alt={name} height={64} /> : name}
          </a>
        ))}
      </div>
      <Loaded query={comments} empty={<small>Nobody has commented yet.</small>}>
        {(all) => all.map((comment) => <Comment key={comment.number} comment={comment} placed />)}
      </Loaded>
      <Form
        id={`comment ${id}`}
        fields={{ text: { label: "Comment", kind: "area", required: true, hint: "For people. No agent sees it." } }}
        submit="Comment"
        why={work?.can.comment}
        run={(body) => api.POST("/api/works/{work}/comments", { ...at({ work: id }), body })}
      />
    </div>
  );
}

export function Comment({ comment, placed }: { comment: Schema["Comment"]; placed?: boolean }) {
  const { by, at, anchor, sent, agent, path, line, text } = comment;
  return (
    <div className="note">
      <small>
        <b>{by}</b> · {when(at)}
        {placed && path && ` · ${path}:${line}`}
        {anchor && ` · ${sent ? "sent" : "not yet sent"} to ${agent}`}
      </small>
      <p className="typed">{text}</p>
    </div>
  );
}
