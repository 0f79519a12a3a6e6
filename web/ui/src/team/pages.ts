export { Audit } from "./Audit";
export { Harnesses, Hosts } from "./Hosts";
export { Members } from "./Members";
export { Personas } from "./Personas";
export { Settings } from "./Settings";
