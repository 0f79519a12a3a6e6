import { api, at, useQuery } from "../api/client";
import { useWork } from "../api/queries";
import { close } from "../kit/Dialog";
import { Form } from "../kit/Form";
import { useKept } from "../kit/kept";
import { Loaded } from "../kit/Loaded";
import { LimitFields } from "./LimitFields";
import { minutesOf, type Typed, withTyped } from "./measures";

export function Limits({ id }: { id: string }) {
  const [work, path] = [useWork(id).data, at({ work: id })];
  const [typed, setTyped] = useKept<Typed>(`limits ${id}`, {});
  const minutes = work && minutesOf(work);
  return (
    <Loaded query={useQuery("get", "/api/works/{work}/limits", path, { refetchInterval: 3000 })}>
      {({ limits, spent, iterations, project }) => (
        <Form
          id={`limit ${id}`}
          intro={
            <>
              <p className="quiet">At a limit the work pauses with nothing lost. Minutes count from the start.</p>
              <LimitFields
                scopes={["work", "agent"]}
                stored={limits}
                caps={project.policy}
                spent={{ ...spent, iterations, minutes }}
                typed={typed}
                set={setTyped}
              />
            </>
          }
          why={work?.can.limit}
          submit="Save the limits"
          run={async () => {
            await api.PUT("/api/works/{work}/limits", { ...path, body: withTyped(limits, typed) });
            setTyped(undefined);
            close();
          }}
        />
      )}
    </Loaded>
  );
}
