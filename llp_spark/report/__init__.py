"""One self-contained HTML page about a model or a taxonomy."""
