"""The compiled loops. Each is serial and releases the GIL; `core.run` spreads them over threads."""
