from fastapi import APIRouter

from plait_coordinator.rules.model.split import Persona, Settings
from plait_proto.parts import Name
from plait_web.parameters import Core

router = APIRouter(prefix="/personas", tags=["personas"])


@router.get("")
def list_personas(core: Core) -> list[Persona]:
    return core.personas.all()


@router.post("", status_code=201)
def add_persona(core: Core, persona: Persona) -> Persona:
    return core.personas.save(persona, replace=False)


@router.put("/{name}")
def replace_persona(core: Core, name: Name, settings: Settings) -> Persona:
    return core.personas.save(Persona(name=name, **dict(settings)), replace=True)


@router.delete("/{name}")
def remove_persona(core: Core, name: Name) -> Persona:
    return core.personas.remove(name)
