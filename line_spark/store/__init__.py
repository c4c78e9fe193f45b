"""The store of versions, and the runs that write to it. Nothing here needs Spark."""
