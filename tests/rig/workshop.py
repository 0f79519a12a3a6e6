"""A host's workshop, driven directly."""

from plait_host_agent.folders import Folders
from plait_host_agent.holdings import notes
from plait_host_agent.holdings.projects import Projects
from plait_host_agent.journal import Journal
from plait_host_agent.membership import links
from plait_host_agent.site import Site
from plait_host_agent.workshop import runs
from plait_proto.project_file import ProjectFile
from plait_proto.v1 import host_pb2 as pb
from plait_proto.wire import BASE_ITEM
from tests.rig.repos import commit, git, make_repo


class Shop:
    """The parts of a host that runs need, with no daemon. Commands may write to `outside`."""

    def __init__(self, folder):
        self.folders, self.outside = Folders(folder / "plait home/host"), folder / "outside"
        for path in self.folders.root, self.outside:
            path.mkdir(parents=True)
        self.folders.config.write_text(f'[confinement]\nwritable = ["{self.outside}"]\n')
        self.repo = make_repo(folder / "checkout")
        links.save(self.folders, links.Link(str(self.repo), "p", "sha1", git(self.repo, "rev-parse", "HEAD")))
        self.journal = Journal(self.folders.journal)
        self.site = Site("h", "host", self.folders, self.journal, Projects(self.folders), None)
        self.journal.report(pb.Report(work_id="w"), holding=pb.Item(id=BASE_ITEM))
        self.project, self.count = self.site.projects["p"], 0
        self.store, self.base = self.project.store, self.commit({})

    def commit(self, files, on=None):
        if on:
            git(self.repo, "checkout", "-q", "--detach", on)
        self.project.find(made := commit(self.repo, files))
        return made

    def assignment(self, settings, guest=""):
        text = ProjectFile(**settings).model_dump_json()
        return pb.Assignment(work_id="w", project_id="p", base={"commit": self.base}, project_file=text, guest=guest)

    async def run(self, settings, kind="check", guest="", **order):
        self.count += 1
        order = pb.RunOrder(**{"run_id": f"w-run-{self.count}", "kind": kind, "commit": self.base, **order})
        await runs.run(self.site, self.assignment(settings, guest), order)
        (ran,) = (r.ran for r in await self.journal.reports_after(0) if r.ran.item.id == order.run_id)
        return ran

    def note(self, digest):
        return notes.get(self.folders, "w", digest).decode()

    def files(self, commit):
        names = git(self.store.path, "ls-tree", "-r", "--name-only", commit).split("\n")
        return {name: git(self.store.path, "show", f"{commit}:{name}") for name in names}

    def close(self):
        self.journal.close()
