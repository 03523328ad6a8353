"""What every layer above shares: requests, policy, errors and text."""
