"""How the registry knows Lava's scripts."""

from neurochip.importing.front_end import FrontEnd

FRONT_END = FrontEnd(
    title="Lava",
    description="Lava scripts",
    imports=("lava",),
    play="neurochip.frontends.lava_scripts.scripts:play",
    options={"target": "loihi2"},
    runs_itself=True,
)
