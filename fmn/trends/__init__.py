"""Live trends: the recent searches that all workers share, counted by distinct person."""
