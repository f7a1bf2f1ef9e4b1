"""One file a command. `plmlab.cli` declares their arguments."""
