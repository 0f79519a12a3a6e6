import { useFilters } from "../kit/filters";
import { asking, at, cache, queryOptions, type Schema, useQuery } from "./client";

export const meQuery = queryOptions("get", "/api/me");
/** Nothing is shown before it is known. */
export const me = () => cache.getQueryData(meQuery.queryKey) as Schema["Me"];

export const hostsQuery = queryOptions("get", "/api/hosts");
export const useHosts = () => useQuery("get", "/api/hosts");
export const useProjects = () => useQuery("get", "/api/projects");
export const useWork = (work: string) => useQuery("get", "/api/works/{work}", at({ work }));

export function useAttention(everyone = false) {
  const [{ project }] = useFilters();
  return useQuery("get", "/api/attention", asking({ project, everyone }));
}

/** The member's host that publishes, or reads a forge, for this project. */
export async function ownHost(project: string) {
  const [hosts, projects] = await Promise.all([
    cache.fetchQuery(hostsQuery),
    cache.fetchQuery(queryOptions("get", "/api/projects")),
  ]);
  const linked = projects.find(({ id }) => id === project)?.hosts ?? [];
  const own = hosts.filter((host) => host.owner.id === me().member.id && host.presence === "online");
  return own.filter((host) => linked.includes(host.id));
}
