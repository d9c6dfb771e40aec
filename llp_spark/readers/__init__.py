"""Users' small files, read whole on the driver."""
