"""The subcommands of `llp-spark taxonomy`."""
