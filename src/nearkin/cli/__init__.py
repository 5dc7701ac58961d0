"""The command line, one module a command. No other package prints."""
