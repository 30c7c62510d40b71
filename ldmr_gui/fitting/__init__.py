"""Fitting everything in `resources/fitted/` on public face sets: `python -m ldmr_gui.fitting`."""
