type Theme = "system" | "light" | "dark";
export const theme = () => (localStorage.getItem("theme") ?? "system") as Theme;

export function setTheme(chosen: Theme) {
  localStorage.setItem("theme", chosen);
  document.documentElement.dataset.theme = chosen;
}

export function nextTheme() {
  const dark = theme() === "system" ? matchMedia("(prefers-color-scheme: dark)").matches : theme() === "dark";
  setTheme(dark ? "light" : "dark");
}

document.documentElement.dataset.theme = theme();
