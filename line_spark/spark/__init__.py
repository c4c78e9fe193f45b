"""Running array code on Spark: the session, tasks, and the shuffle between them."""
