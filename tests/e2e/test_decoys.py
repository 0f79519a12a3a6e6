"""A daemon that was killed finds its own agents again, and nobody else's processes."""

import subprocess

from tests.rig.machines import agent, processes_in


def test_a_restart_ends_the_old_agent_before_a_retry_and_spares_decoys_with_its_name_or_a_recorded_pid(machine, gate):
    alpha = machine("alpha")
    alpha.project()
    hold = gate()
    work = alpha.start(agent("api", f"if [ $PLAIT_ATTEMPT = 1 ]; then trap '' TERM; touch first; {hold}; fi"))
    hold.reached()
    (copy,) = alpha.copies(work)
    alpha.kill()
    assert processes_in(copy)

    # It has the agent's program, name and folder.
    env = alpha.env | {"PLAIT_AGENT": "api", "PLAIT_ATTEMPT": "1"}
    with subprocess.Popen(["sh", "-es", "api"], cwd=copy, env=env, stdin=subprocess.PIPE) as decoy:
        # The only pid that a host records is its own. This is as if the system had given it to the decoy.
        (alpha.home.host.root / "lock").write_text(f"{decoy.pid}\nready\n")
        assert alpha.json("down")["stopped"] == ["coordinator"]
        alpha("up")

        alpha.until(work, "api", status="failed")
        assert [each.pid for each in processes_in(alpha.home.host.root / "projects")] == [decoy.pid]
        alpha("start", "api")
        assert "first" in alpha.files(alpha.json("wait"))
        assert decoy.poll() is None
