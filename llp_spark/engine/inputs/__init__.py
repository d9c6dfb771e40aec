"""Users' columns, checked and given fixed names at the door."""
