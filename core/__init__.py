"""What every other folder shares: errors, files, settings and the policy contract."""
