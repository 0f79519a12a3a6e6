import { api, at, cache, queryOptions, type Work } from "../api/client";
import { me } from "../api/queries";
import { type Action, offer } from "../kit/actions";
import { ask, confirm } from "../kit/Form";
import { hostFor } from "../review/actions";

export function handOverActions({ id, can, offered_to }: Work): Action[] {
  const path = at({ work: id });
  const drive = (member: string) => api.PUT("/api/works/{work}/driver", { ...path, body: { member } });
  async function handOver() {
    const options = (await cache.fetchQuery(queryOptions("get", "/api/members"))).map(({ name }) => name);
    ask("Hand over", {
      id: `driver ${id}`,
      fields: { member: { label: "Ask this editor to drive", options, required: true } },
      submit: "Offer",
      run: ({ member }) => drive(member),
    });
  }
  return [
    ...offer(can.take_over, "Take over", () => drive(me().member.name)),
    ...(offered_to
      ? offer(null, "End the offer", () => api.DELETE("/api/works/{work}/driver/offer", path))
      : offer(can.hand_over, "Hand over…", handOver)),
  ];
}

export function workActions(work: Work): Action[] {
  const { can, id } = work;
  const path = at({ work: id });
  const update = async () => api.POST("/api/works/{work}/update", { ...path, body: { host: await hostFor(work) } });
  const observe = () => api.PUT("/api/works/{work}/observer", { ...path, body: { on: !work.observer } });
  const close = () =>
    confirm(
      "Close this work?",
      "Its checkpoints, notes and copies are deleted on every host, so download its evidence first if you want it. What you applied or published stays.",
      "Close the work",
      () => api.POST("/api/works/{work}/close", path),
    );
  const discard = () =>
    confirm(
      "Discard this work?",
      "Its checkpoints, notes and copies are deleted on every host, with any result that is not applied or published.",
      "Discard",
      () => api.DELETE("/api/works/{work}", { params: { ...path.params, query: { confirm: true } } }),
    );
  return [
    ...offer(work.room?.scratch ? undefined : can.update, "Update from its target branch", update),
    ...offer(can.steer, `Turn the observer ${work.observer ? "off" : "on"}`, observe),
    ...handOverActions(work),
    ...offer(can.close, "Close…", close),
    ...offer(can.discard, "Discard…", discard, { tone: "danger" }),
  ];
}
