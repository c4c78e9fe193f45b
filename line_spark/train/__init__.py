"""Training one order: the plan, shards, rounds of SGD, and parameter averaging."""
