"""What every step shares: arrays, codes, threads, seeds, groups and labels."""
