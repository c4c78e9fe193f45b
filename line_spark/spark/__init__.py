"""How tasks are run on Spark, and how they hand arrays to one another."""
