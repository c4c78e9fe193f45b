"""From users' tables to clean pairs, in Spark SQL."""
