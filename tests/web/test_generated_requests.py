"""Requests that schemathesis makes from the OpenAPI document never make the coordinator fail.

For a longer run with a new seed: PLAIT_FUZZ_EXAMPLES=20 pytest tests/web/test_generated_requests.py
"""

import os
import random
import re
from contextlib import suppress

import hypothesis
import pytest

from tests.rig.machines import agent

_EXAMPLES = int(os.environ.get("PLAIT_FUZZ_EXAMPLES", 0))
_LEFT_OUT = re.compile(
    # These make the coordinator or a host dial out or push.
    r"/webhooks|/issue$|/publication|/update$"
    # These stream or wait without end. Transcripts and logs are asked for without `follow`.
    r"|/events/live|/deliveries$"
    # These can revoke the caller, or its host and with that its token.
    r"|DELETE /api/(tokens|members|hosts)/\{\w+\}$|PATCH /api/members"
)


@pytest.mark.filterwarnings("ignore")  # the generator's own
def test_no_generated_request_gets_a_5xx(machine):
    import schemathesis

    # Its harness ignores the brief, which would otherwise run as a script.
    alpha = machine("alpha", config='[harnesses.scripted]\ncommand = ["sh", "-c", "echo a > a"]\n')
    alpha.project()
    work = alpha.run(agent("a", "Write a."))
    api, failures = alpha.api, {}
    real = {
        "work": work["id"],
        "agent": work["agents"][0]["id"],
        "host": alpha.id,
        "member": api.get("/api/members")[0]["name"],
    }
    real["project"] = api.get("/api/projects")[0]["id"]
    schema = schemathesis.openapi.from_dict(api.get("/api/openapi.json"))
    operations = [found.ok() for found in schema.get_all_operations()]
    # What ends the work comes last, so that the rest meet a finished one.
    operations.sort(key=lambda each: (each.label == "DELETE /api/works/{work}", each.path.endswith("/close")))
    seed = random.randrange(1 << 32) if _EXAMPLES else 1
    headers = {"Authorization": f"Bearer {alpha.home.sign_in.token}"}

    def send(case):
        # Generated ids alone would get no further than 404.
        case.path_parameters.update({name: id for name, id in real.items() if name in case.path_parameters})
        for values in (case.query, case.body):
            if isinstance(values, dict):
                values.pop("follow", None)
                values.update({name: real[name] for name in ("project", "host") if values.get(name)})
        reply = case.call(base_url=api.url, headers=headers, timeout=30)
        if reply.status_code >= 500 and not (reply.status_code == 503 and "is online" in reply.text):
            failures[case.operation.label] = reply.status_code, reply.text, case.query, case.body

    for operation in operations:
        if not _LEFT_OUT.search(operation.label):
            for mode in schemathesis.GenerationMode if _EXAMPLES else [schemathesis.GenerationMode.POSITIVE]:
                settings = hypothesis.settings(
                    max_examples=_EXAMPLES or 2,
                    database=None,
                    phases=[hypothesis.Phase.generate],
                    suppress_health_check=list(hypothesis.HealthCheck),
                )
                cases = hypothesis.given(operation.as_strategy(generation_mode=mode))
                # A route that takes nothing has no invalid request.
                with suppress(hypothesis.errors.Unsatisfiable, schemathesis.core.control.SkipTest):
                    hypothesis.seed(seed)(settings(cases(lambda case: send(case))))()
    assert not failures, f"with seed {seed}"
    assert api.get("/api/me")
