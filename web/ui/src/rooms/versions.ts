import { api, at, type Schema, useQuery, type Work } from "../api/client";

export type Version = Schema["Version"];

export const useVersions = (work: string) => useQuery("get", "/api/rooms/{work}/versions", at({ work }));

export const restore = ({ id }: Work, { number }: Version) =>
  api.POST("/api/rooms/{work}/versions", { ...at({ work: id }), body: { version: number } });
