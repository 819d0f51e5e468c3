"""Makes jobs restartable: the output directory lock, the stage cache and child processes."""
