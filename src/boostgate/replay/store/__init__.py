"""The results database: our own table of runs, and the `exp` tables that other systems read."""
