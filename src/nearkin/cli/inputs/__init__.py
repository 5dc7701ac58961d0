"""From files and flags to the tables, columns and distances that a command works on."""
