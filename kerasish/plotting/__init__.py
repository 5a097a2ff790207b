"""Pictures and HTML. `curves`, `diagrams` and `figures` import matplotlib, so import them late."""
