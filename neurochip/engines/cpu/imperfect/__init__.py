"""The emulator on a machine that drops packets, or whose cores run out of time."""
