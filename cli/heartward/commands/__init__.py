"""One module a subcommand. Each imports its tier only when it runs."""
