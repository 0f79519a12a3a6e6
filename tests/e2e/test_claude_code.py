"""The real `claude` program on Django's source, against a scripted model."""

from tests.rig.coding_tools import claude as tool
from tests.rig.machines import agent
from tests.rig.model import ScriptedModel, Text, Tool, read, write
from tests.rig.repos import commit, git

LIMITER = "django/middleware/ratelimit.py", "class RateLimitMiddleware:\n    limit = 5\n"
TEST = "tests/middleware/test_ratelimit.py", "from django.middleware.ratelimit import RateLimitMiddleware\n"
OLD, NEW = "Thanks for checking it out.", "It can limit rates."


def script(prompt):
    if prompt.startswith("You are implement"):
        edit = Tool("Edit", {"file_path": "README.rst", "old_string": OLD, "new_string": NEW})
        return [write(*LIMITER), read("README.rst"), edit, Text("The limit is five.")]
    if prompt.startswith("You are test"):
        return [read(LIMITER[0]), write(*TEST), Text("One test covers it.")]
    return [read(TEST[0]), write("review-notes.txt", "dropped"), Text("No faults found.")]


def test_claude_code_implements_on_one_host_tests_on_another_and_reviews(machine, claude, django):
    with ScriptedModel(tool.dialect, script) as model:
        alpha, beta = machine("alpha"), machine("beta")
        for each in (alpha, beta):
            each.use((tool, model), more="[host]\nspares = 0")
        alpha("up", "--name", "alpha")
        beta.join(alpha)
        beta.clone(django)
        alpha.clone(django)

        work = alpha.run(
            agent("implement", "Add the middleware.", host="alpha"),
            agent("test", "Cover it.", ["implement"], "test", host="beta"),
            agent("review", "Review it.", ["test"], "review"),
            request="Add rate limiting",
        )

    assert [(a["harness"], a["host"], a["status"]) for a in work["agents"][:3]] == [
        ("claude", host, "finished") for host in ("alpha", "beta", "alpha")
    ]
    assert alpha("report", "review").stdout == "No faults found.\n"
    tester = [request.text for request in model.requests if request.prompt.startswith("You are test")]
    assert "The limit is five." in tester[0]
    assert "tool_result" in tester[1]
    assert tester[1].count("limit = 5") > tester[0].count("limit = 5") > 0
    alpha("apply")
    commit(beta.cwd, dict([LIMITER, TEST, ("README.rst", (beta.cwd / "README.rst").read_text().replace(OLD, NEW))]))
    assert git(alpha.cwd, "rev-parse", "HEAD^{tree}") == git(beta.cwd, "rev-parse", "HEAD^{tree}")
