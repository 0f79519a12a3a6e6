import { QueryClientProvider } from "@tanstack/react-query";
import {
  createRootRoute,
  createRoute,
  createRouter,
  lazyRouteComponent,
  RouterProvider,
  retainSearchParams,
} from "@tanstack/react-router";
import { createRoot } from "react-dom/client";
import "./kit/tokens.css";
import "./kit/kit.css";
import { Agents } from "./agents/Agents";
import { cache, Failure } from "./api/client";
import { connection, follow } from "./api/live";
import { meQuery } from "./api/queries";
import { Attention } from "./attention/Attention";
import { explain } from "./kit/actions";
import type { Filters } from "./kit/filters";
import { Empty } from "./kit/Loaded";
import { Shell } from "./shell/Shell";
import { Works } from "./works/Works";

const root = createRootRoute({
  component: Shell,
  validateSearch: (search) => search as Filters,
  search: { middlewares: [retainSearchParams<Filters>(["project"])] },
});

/** The router reloads when a page's script is missing. With no coordinator, that would leave the browser's error page. */
function missing(error: unknown): never {
  throw connection.get() === "lost" ? new Failure("The coordinator did not answer.", "Reload once it is back.") : error;
}

const team = () => import("./team/pages").catch(missing);
const pages = {
  "/": Attention,
  "/works": Works,
  "/agents": Agents,
  "/new": lazyRouteComponent(() => import("./composer/Composer").catch(missing), "Composer"),
  "/works/$work": lazyRouteComponent(() => import("./work/WorkPage").catch(missing), "WorkPage"),
  "/works/$work/plan": lazyRouteComponent(() => import("./plans/PlanPage").catch(missing), "PlanPage"),
  "/works/$work/review": lazyRouteComponent(() => import("./review/ReviewPage").catch(missing), "ReviewPage"),
  "/works/$work/rivals": lazyRouteComponent(() => import("./rivals/RivalsPage").catch(missing), "RivalsPage"),
  "/rooms": lazyRouteComponent(() => import("./rooms/Rooms").catch(missing), "Rooms"),
  "/rooms/$work": lazyRouteComponent(() => import("./rooms/RoomPage").catch(missing), "RoomPage"),
  "/hosts": lazyRouteComponent(team, "Hosts"),
  "/harnesses": lazyRouteComponent(team, "Harnesses"),
  "/personas": lazyRouteComponent(team, "Personas"),
  "/members": lazyRouteComponent(team, "Members"),
  "/audit": lazyRouteComponent(team, "Audit"),
  "/settings": lazyRouteComponent(team, "Settings"),
};

const Broken = ({ error }: { error: unknown }) => (
  <Empty title="This page cannot be shown" text={explain(error)}>
    <button type="button" onClick={() => location.reload()}>
      Reload
    </button>
  </Empty>
);

const router = createRouter({
  routeTree: root.addChildren(
    Object.entries(pages).map(([path, component]) => createRoute({ getParentRoute: () => root, path, component })),
  ),
  defaultPreload: "intent",
  defaultErrorComponent: Broken,
  defaultNotFoundComponent: () => <Empty title="There is no such page" text="Choose one from the menu." />,
  // Every filter is text, however much it looks like a number.
  parseSearch: (query) => Object.fromEntries(new URLSearchParams(query)),
  stringifySearch: (search) => {
    const query = String(new URLSearchParams(Object.entries(search).filter(([, value]) => value)));
    return query && `?${query}`;
  },
});

const page = createRoot(document.getElementById("root") as HTMLElement);
router.load();
cache.fetchQuery({ ...meQuery, gcTime: Infinity }).then(
  ({ cursor }) => {
    follow(cursor);
    page.render(
      <QueryClientProvider client={cache}>
        <RouterProvider router={router} />
      </QueryClientProvider>,
    );
  },
  (error) => {
    if (error instanceof Failure && error.kind === "unauthorized") location.replace("/sign-in");
    else page.render(<Broken error={error} />);
  },
);
