"""ddpdoctor is a program, and has no Python interface. `python -m ddpdoctor` runs it."""
