"""Statistics, claims, tables and the figures' style. Nothing here needs torch."""
