from fastapi import APIRouter

from plait_coordinator.working.drafts import Draft, DraftEdit, NewDraft
from plait_web.parameters import Core, Id, InProject, Search

router = APIRouter(prefix="/drafts", tags=["drafts"])


@router.get("")
def list_drafts(core: Core, project: InProject = None, q: Search = "") -> list[Draft]:
    """The last edited first."""
    return core.drafts.newest(project, q)


@router.post("", status_code=201)
def add_draft(core: Core, new: NewDraft) -> Draft:
    return core.drafts.add(new)


@router.get("/{draft}")
def get_draft(core: Core, draft: Id) -> Draft:
    return core.drafts.get(draft)


@router.put("/{draft}")
def edit_draft(core: Core, draft: Id, edit: DraftEdit) -> Draft:
    return core.drafts.edit(draft, edit)


@router.delete("/{draft}")
def remove_draft(core: Core, draft: Id) -> Draft:
    return core.drafts.remove(draft)
