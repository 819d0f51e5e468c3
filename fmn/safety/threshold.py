"""The privacy threshold, which the batch jobs and live trends share."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PrivacyThreshold:
    """Passed by `min_accounts` accounts, by `min_weak_voters` others, or by a proportional mix."""

    min_accounts: int

    @property
    def min_weak_voters(self) -> int:
        """1 for 1 account, 5 for 3, and never fewer for more."""
        return 2 * self.min_accounts - 1

    @property
    def min_weight(self) -> int:
        """The sum of `weights` that passes."""
        return self.min_accounts * self.min_weak_voters

    @property
    def weights(self) -> tuple[int, int, int]:
        """Indexed by `vote_strength`. A threshold of 1 shares even rows that have no vote."""
        return int(self.min_accounts == 1), self.min_accounts, self.min_weak_voters
