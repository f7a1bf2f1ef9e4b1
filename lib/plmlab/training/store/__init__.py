"""Keys, records and their upgrades."""
