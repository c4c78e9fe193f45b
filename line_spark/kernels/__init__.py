"""Array code. Nothing here knows of Spark, files or the order being trained."""
