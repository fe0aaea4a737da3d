"""How the registry knows Lava's scripts."""

from neurochip.importing.front_end import FrontEnd

TARGET = "loihi2"
FRONT_END = FrontEnd(
    title="Lava",
    description="Lava scripts",
    imports=("lava",),
    play="neurochip.frontends.lava_scripts.scripts:play",
    options={"target": TARGET},
    runs_itself=True,
)
