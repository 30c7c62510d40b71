"""Saving and restoring the window as a `.ldmr-demo` file."""
