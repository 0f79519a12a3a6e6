"""A team at work, with something on every page. Claude Code is real and its model is scripted; so are other agents."""

import shlex
from contextlib import contextmanager

from tests.rig import coding_tools
from tests.rig.machines import agent, eventually, named
from tests.rig.model import ScriptedModel, Text, Think, bash, write

API = """from shop import store


def handle(request):
    user = request.user
    orders = store.orders_of(user)
    return 200, [order.summary() for order in orders]
"""
STORE = "from shop import db\n\n\ndef orders_of(user):\n    return db.orders.where(user=user)\n"
LIMITS = '''import time

LIMIT = 100  # requests a minute
_seen: dict[str, list[float]] = {}


def allow(user: str) -> bool:
    """Whether the user is still under the limit."""
    now = time.monotonic()
    recent = [at for at in _seen.get(user, []) if now - at < 60]
    _seen[user] = [*recent, now]
    return len(recent) < LIMIT
'''
LIMITED = API.replace("import store", "import limits, store").replace(
    "    orders =", '    if not limits.allow(user):\n        return 429, "Too many requests"\n    orders ='
)
TESTS = "from shop import limits\n\n\ndef test_the_limit():\n    assert all(limits.allow('a') for _ in range(100))\n"
PROJECT = {
    "shop/api.py": API,
    "shop/store.py": STORE,
    "README.md": "# Shop\n",
    "plait.toml": '[[checks]]\nname = "lint"\nrun = "true"\n[[checks]]\nname = "tests"\nrun = "sleep 1"\n',
}


def saving(path, text):
    return f"mkdir -p $(dirname {path}); printf %s {shlex.quote(text)} > {path}; "


def _script(prompt):
    return [
        Think("The handler is the only way in, so the limit belongs there."),
        write("shop/shared_limits.py", LIMITS),
        bash("cat shop/api.py"),
        bash("pip install redis"),
        Text("Done."),
    ]


@contextmanager
def scene(alpha, beta, hold):
    """Paths by their names. Agents that are to stay running wait at `hold`."""
    tool = coding_tools.load("claude")
    with ScriptedModel(tool.dialect, _script) as model:
        alpha.env["LOGNAME"] = "demo"
        alpha.use((tool, model))
        alpha("up", "--name", "alpha")
        beta.join(alpha)
        beta.clone(alpha.project(PROJECT, name="shop"))
        yield _works(alpha, hold)


def _works(alpha, hold):
    def scripted(name, script, *more, **options):
        return agent(name, script, *more, harness="scripted", **options)

    def logging(line):
        return saving("shop/store.py", STORE.replace("    return", f"    {line}\n    return"))

    findings = "echo 'The limit holds for each user, and `429` is covered.'; echo; echo 'Verdict: approve'"
    done = alpha.start(
        scripted("api", saving("shop/api.py", LIMITED) + saving("shop/limits.py", LIMITS)),
        scripted("tests", saving("tests/test_limits.py", TESTS), ["api"], "test", host="beta"),
        scripted("review", findings, ["tests"], "review"),
        request="Limit each user to 100 requests a minute",
    )
    alpha("wait", done["id"])
    alpha("approve", done["id"])
    clash = alpha.run(
        scripted("audit", logging('audit.record("orders.read", user)')),
        scripted("metrics", logging('metrics.count("orders", user=user)')),
        request="Record who reads orders",
        expect=3,
    )
    live = alpha.start(
        agent("limiter", "Keep the limits in Redis.", harness="claude", permission="ask", allowed_paths=["shop/"]),
        scripted(
            "config", saving("settings.toml", "redis = true\n") + f"echo 'Wrote the settings.'; {hold}", host="beta"
        ),
        scripted("deploy", saving("settings.toml", "replicas = 2\n") + str(hold)),
        scripted("tests", "true", ["limiter", "config"], "test"),
        request="Share the rate limits between replicas",
    )

    def settled():
        for ask in (limiter := named(work := alpha.work(live), "limiter"))["asks"]:
            if "pip" in ask["text"]:
                return limiter["files"] and any(each["kind"] == "would_conflict" for each in work["warnings"])
            alpha.api.post(f"/api/agents/{limiter['id']}/allow", {"id": ask["id"]})
        return False

    eventually(settled)
    alpha.api.post("/api/members", {"name": "reviewer", "role": "commenter"})
    alpha.api.post("/api/personas", {"name": "careful", "harness": "claude", "instructions": "Write the test first."})
    preset = next(each for each in alpha.api.get("/api/presets") if each["name"] == "implement-test-review")
    agents = [each | {"harness": "claude"} for each in preset["agents"]]
    draft = alpha.api.post("/api/drafts", {"project": live["project"], "request": "Paginate /orders", "agents": agents})
    return {
        "attention": "/",
        "composer": f"/new?draft={draft['id']}",
        "work": f"/works/{live['id']}",
        "conflict": f"/works/{clash['id']}/review",
        "review": f"/works/{done['id']}/review",
        **{
            name: f"/{name}"
            for name in ("works", "agents", "hosts", "harnesses", "personas", "members", "audit", "settings")
        },
    }
