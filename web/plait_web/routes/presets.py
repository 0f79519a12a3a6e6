from fastapi import APIRouter

from plait_coordinator.rules.model.split import Preset
from plait_coordinator.working.requests import Split
from plait_proto.parts import Name
from plait_web.parameters import Core

router = APIRouter(prefix="/presets", tags=["presets"])


@router.get("")
def list_presets(core: Core) -> list[Preset]:
    """The built-in ones first."""
    return core.presets.all()


@router.put("/{name}")
def save_preset(core: Core, name: Name, split: Split) -> Preset:
    return core.presets.save(name, split.agents)


@router.delete("/{name}")
def remove_preset(core: Core, name: Name) -> Preset:
    return core.presets.remove(name)
