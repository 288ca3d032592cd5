"""Many-seed studies: planning, workers, statistics and reports."""
