"""From an edge table to a partitioned graph that is ready to train on."""
