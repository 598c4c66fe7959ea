"""The command line: absl flags -> config -> one training loop, and the commands around it."""
