"""The `deer` command. Each command imports its heavy dependencies when it runs."""
